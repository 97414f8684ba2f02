"""Notes on the input and the results of a pathway screen."""

import math

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, Message, format_count, format_examples
from gpudep.pathways.cohort import Layer
from gpudep.pathways.comparison import GroupComparison

_ALPHA = 0.05


def describe_input(overall: GroupComparison) -> list[str]:
    cohort = overall.variables.cohort
    grouping = overall.grouping
    if not overall.model.basis.size:
        raise InputError("Every stratum has a single group, so no label can be permuted.")
    if overall.response is None and grouping.sizes.max() == 1:
        raise InputError(
            "puts each sample in a group of its own. Is it an ID?",
            parameter="groups",
            hint=Message(
                "For a measurement, use numeric=True.", "For a measurement, use --outcome."
            ),
        )
    notes = []
    if dropped_count := len(cohort.groups) - len(overall.groups):
        notes.append(
            f"Left out {format_count(dropped_count, 'sample')} without a counterpart in their "
            "stratum or level of a covariate."
        )
    notes.append(f"Testing {len(overall.groups):,} samples: {_describe_outcome(overall)}.")
    terms = overall.model.terms
    if terms:
        notes.append(f"Adjusting for {format_terms(terms)}.")
    if redundant := [name for name in cohort.covariates.names if name not in terms]:
        notes.append(
            f"Not adjusting for {format_examples(redundant, 8)}: constant within the strata."
        )
    if grouping.n_fixed and overall.response is None:
        notes.append(
            f"{grouping.n_fixed:,} samples are in strata with a single group. Their labels cannot "
            "move, so they give no evidence of their own."
        )
    if missing_count := overall.variables.missing_count:
        replaced_count = sum(len(each.values) for each in overall.variables.imputations)
        notes.append(
            f"Filled {missing_count:,} missing values with random draws from their gene, and "
            f"replaced {replaced_count - missing_count:,} more to give all groups the same rates."
        )
    if overall.options.scale != "rank":
        notes += [note for layer in cohort.layers if (note := _describe_unlogged(layer))]
    return notes


def format_terms(terms: dict[str, str]) -> str:
    return ", ".join(f"{name} ({coding})" for name, coding in terms.items())


def count_groups(overall: GroupComparison) -> dict[str, int]:
    if overall.response is not None:
        return {}
    sizes = np.bincount(overall.groups).tolist()
    return {name: n for name, n in zip(overall.cohort.group_names, sizes, strict=False) if n}


def _describe_outcome(overall: GroupComparison) -> str:
    response = overall.response
    if response is None:
        return ", ".join(f"{name} ({size:,})" for name, size in count_groups(overall).items())
    if response.events is None:
        return f"a numeric outcome from {response.values.min():g} to {response.values.max():g}"
    return f"survival times with {format_count(int(response.events.sum()), 'event')}"


def describe_resolution(comparison: GroupComparison, name: str, test_count: int) -> list[str]:
    """Say if a comparison has too few arrangements for permutations, and what follows from it."""
    split_count = comparison.split_count
    if test_count <= _ALPHA * split_count and not comparison.uses_rotation:
        return []
    subject = f"The contrast {name}" if name else "The design"
    subject += f" has only {format_count(int(split_count), 'distinct arrangement')}, so "
    if comparison.uses_rotation:
        return [subject + "p-values come from rotation, which assumes normal errors."]
    if comparison.options.method == "asymptotic":
        return []
    subject += f"no p-value can be below {1 / split_count:.2g}"
    if split_count * _ALPHA < 1:
        note = subject + ": it cannot reach significance. It needs more samples."
    else:
        required_count = math.ceil(test_count / _ALPHA / split_count)
        note = (
            f"{subject}. It cannot reach significance after correction unless {required_count:,} "
            f"or more of the {test_count:,} tests reach that value."
        )
    if comparison.options.method == "auto" and comparison.options.statistic == "omnibus":
        note += " Rotation needs groups of two or more, none over three times as large as another."
    return [note]


def _describe_unlogged(layer: Layer) -> str | None:
    """Return a note if 1% of the values exceed 100, which logged expression does not."""
    sample = layer.matrix[:: len(layer.matrix) // 30 + 1, :: len(layer.genes) // 300 + 1]
    if np.mean(sample > 100) < 0.01:
        return None
    hint: str = Hint("{scale}", scale="rank")
    if not (sample < 0).any():
        hint = Message("log=True in prepare_expression", "--log")
        hint += Hint("; for estimated read counts, {normalize}", normalize="counts")
    name = layer.name or "expression"
    return f"The {name} values look unlogged, so a few may dominate. Consider " + hint + "."


def describe_findings(table: pd.DataFrame) -> list[str]:
    tested = table["pvalue"].notna().sum()
    significant = (table["pvalue_fdr"] <= _ALPHA).sum()
    has_groups = table.attrs.get("outcome", "groups") == "groups"
    verb = "differ" if has_groups else "depend on the outcome"
    notes = [f"{significant:,} of {tested:,} tested sets {verb} at a false discovery rate of 5%."]
    if tested < len(table):
        untested = format_count(len(table) - tested, "set")
        notes.append(f"{untested} could not be tested; the column note says why.")
    if significant > tested / 2 and tested >= 10:
        notes.append(
            f"Most sets {verb}{' between the groups' * has_groups}, as random sets of genes "
            "probably do. Use pvalue_competitive to see which change more than other genes."
        )
    return notes
