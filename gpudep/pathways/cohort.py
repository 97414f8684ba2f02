"""The samples that have a label and are in every layer, and their variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import InputError, format_count, format_examples
from gpudep.inputs.covariates import Covariates, align_covariates
from gpudep.inputs.frames import Rows, as_column, get_row_labels, split_given
from gpudep.inputs.labels import Labels, align_strata, combine_labels
from gpudep.pathways.counts import normalize_matrix, should_normalize
from gpudep.pathways.groups import prepare_groups
from gpudep.pathways.matrix import Matrix, read_matrix
from gpudep.pathways.response import TERTILE_NAMES, Response, cut_tertiles, read_response
from gpudep.pathways.subjects import Units, check_independent_rows, find_incomplete_pairs


class Layer(NamedTuple):
    name: str  # empty if it is the only one
    matrix: np.ndarray  # (samples, genes); the caller's own unless normalised or aggregated
    rows: np.ndarray  # the row of each of the cohort's samples
    genes: pd.Index


@dataclass(frozen=True)
class Cohort:
    layers: list[Layer]
    group_names: list[str]  # in their natural order
    groups: np.ndarray
    strata: np.ndarray
    n_omitted: int
    notes: list[str]
    normalized_layers: list[str]
    subject_count: int  # 0 if rows are independent
    is_paired: bool
    has_batches: bool
    incomplete_count: int  # the subjects that were left out for lack of a pair
    covariates: Covariates
    response: Response | None  # If there is one, the groups are its tertiles.

    @classmethod
    def from_inputs(
        cls,
        expression: Any,
        groups: Any,
        given: Any,
        subject: Any = None,
        normalize: str = "auto",
        covariates: Any = None,
        numeric: bool | None = None,
        event: Any = None,
    ) -> "Cohort":
        tables = split_layers(expression)
        matrices = {name: read_matrix(table, format_layer(name)) for name, table in tables.items()}
        first = next(iter(tables))
        rows = Rows(
            format_layer(first), len(matrices[first].samples), get_row_labels(tables[first])
        )
        positions = {
            name: align_rows(rows, format_layer(name), len(matrix.samples), tables[name])
            for name, matrix in matrices.items()
        }
        response = read_response(rows, groups, numeric, event)
        names, codes = _read_groups(rows, groups, response)
        adjusted = align_covariates(rows, covariates)
        notes: list[str] = []
        strata = _add_batches(align_strata(rows, given, "omit"), matrices, positions, notes).codes
        subjects = _read_subjects(rows, subject)

        requirements = {
            "that some layer lacks": np.min(list(positions.values()), axis=0) >= 0,
            "without a group" if response is None else "without an outcome": codes >= 0,
            "without every covariate": adjusted.is_complete,
            "without a stratum": strata >= 0,
            "without a subject": np.ones(rows.n, bool) if subjects is None else pd.notna(subjects),
        }
        used = _select_samples(requirements, notes)
        _check_outcome(names, codes, response, used)
        incomplete_count = 0
        if subjects is not None and response is None:
            is_incomplete = find_incomplete_pairs(subjects[used], codes[used])
            if incomplete_count := len(pd.unique(subjects[used][is_incomplete])):
                notes.append(
                    f"Left out {format_count(incomplete_count, 'incomplete pair')}: subjects that "
                    "are in only one group."
                )
                used[used] = ~is_incomplete
        omitted_count = int(rows.n - used.sum())
        selected = np.flatnonzero(used)  # a row of each sample
        adjusted = adjusted.select_rows(selected)
        codes, strata = codes[used], strata[used]
        positions = {name: indices[used] for name, indices in positions.items()}
        if subject is None:
            classes = codes if response is None else cut_tertiles(codes)
            _check_annotations(tables, positions, classes, given)

        normalizations = dict.fromkeys(matrices, normalize)
        units = None
        if subjects is not None:
            units = Units.from_labels(subjects[used], codes, strata, response is not None)
            notes += units.notes
            if len(units.first_rows) < len(codes):
                for name, matrix in matrices.items():
                    aggregated = units.aggregate_rows(matrix, positions[name], normalize)
                    matrices[name], normalizations[name] = aggregated
                    positions[name] = np.arange(len(units.first_rows))
            codes, strata = codes[units.first_rows], strata[units.first_rows]
            selected = selected[units.first_rows]
            adjusted = units.aggregate_covariates(adjusted)
            if units.pairs.any():
                strata = pd.factorize(units.pairs * (strata.max() + 1) + strata)[0]
                notes.append(
                    "Groups are compared within each subject that is in several groups "
                    f"({len(np.unique(units.pairs[units.pairs > 0])):,})."
                )
        limits.GRAPH_SAMPLES.check(len(codes))

        layers = []
        normalized_layers: list[str] = []
        for name, matrix in matrices.items():
            indices = positions[name]
            if should_normalize(matrix, normalizations[name]):
                matrix, indices = matrix.select_rows(indices), np.arange(len(indices))
                matrix = normalize_matrix(matrix, normalizations[name], notes)
            layers.append(Layer(name, matrix.to_dense(), indices, matrix.genes))
            normalized_layers += [name] * (matrix.normalization == "counts")
        has_values = np.all([_find_nonempty_rows(layer) for layer in layers], axis=0)
        used = _select_samples({"without usable values in some layer": has_values}, notes)
        response = response and response.select_rows(selected)
        _check_outcome(names, codes, response, used)
        codes = codes[used]
        if response := response and response.select_rows(used):
            codes = cut_tertiles(response.compute_scores())
        occurring, codes = np.unique(codes, return_inverse=True)
        return cls(
            [layer._replace(rows=layer.rows[used]) for layer in layers],
            names[occurring].tolist(),
            codes,
            strata[used],
            omitted_count + int(np.count_nonzero(~used)),
            notes,
            normalized_layers,
            subject_count=units.names[used].nunique() if units else 0,
            is_paired=bool(units and units.pairs.any()),
            has_batches=any(matrix.batches is not None for matrix in matrices.values()),
            incomplete_count=incomplete_count,
            covariates=adjusted.select_rows(used),
            response=response,
        )

    @property
    def layer_offsets(self) -> np.ndarray:
        """Variables are numbered through all layers in turn."""
        return np.cumsum([0] + [len(layer.genes) for layer in self.layers])

    def get_gene_names(self) -> list[str]:
        return [str(gene) for layer in self.layers for gene in layer.genes.tolist()]

    def get_variable_names(self, variables: np.ndarray) -> list[str]:
        """Return the genes of `variables`, each with its layer if there are several."""
        names = np.empty(len(variables), object)
        for layer, start in zip(self.layers, self.layer_offsets, strict=False):
            in_layer = (variables >= start) & (variables < start + len(layer.genes))
            genes = layer.genes[variables[in_layer] - start].tolist()
            names[in_layer] = [f"{layer.name}{':' if layer.name else ''}{g}" for g in genes]
        return names.tolist()


def split_layers(expression: Any) -> dict[str, Any]:
    """A mapping of columns is one table, and a mapping of tables is several layers."""
    tables = list(expression.values()) if isinstance(expression, Mapping) else []
    if not tables or any(len(getattr(table, "shape", ())) != 2 for table in tables):
        return {"": expression}
    return {str(name) if len(tables) > 1 else "": table for name, table in expression.items()}


def format_layer(layer: str) -> str:
    return f"layer {layer!r}" if layer else "expression"


def align_rows(rows: Rows, name: str, row_count: int, data: Any) -> np.ndarray:
    indices = rows.find_positions(name, row_count, get_row_labels(data))
    return np.arange(rows.n) if indices is None else indices


def _read_groups(rows: Rows, groups: Any, response: Response | None) -> tuple[pd.Index, np.ndarray]:
    """Return the names of the groups, and a code for each row's group or distinct outcome."""
    if response is not None:
        return pd.Index(TERTILE_NAMES), response.encode_values()
    labels = prepare_groups(groups)
    indices = align_rows(rows, "groups", len(labels), groups)
    codes = labels.cat.codes.to_numpy(np.int64)
    return labels.cat.categories, np.where(indices < 0, -1, codes[indices])


def _read_subjects(rows: Rows, subject: Any) -> np.ndarray | None:
    if subject is None or (isinstance(subject, str) and subject.lower() == "none"):
        return None
    column = np.asarray(as_column(subject, "subject"), object)
    indices = align_rows(rows, "subject", len(column), subject)
    return np.append(column, np.nan)[indices]  # The index -1 selects the NaN.


def _select_samples(requirements: dict[str, np.ndarray], notes: list[str]) -> np.ndarray:
    used = np.ones_like(next(iter(requirements.values())))
    for reason, is_met in requirements.items():
        if dropped := int(np.count_nonzero(used & ~is_met)):
            notes.append(f"Left out {format_count(dropped, 'sample')} {reason}.")
        used &= is_met
    return used


def _check_outcome(
    names: pd.Index, codes: np.ndarray, response: Response | None, used: np.ndarray
) -> None:
    if response is not None:
        response.select_rows(used).check_varies()
    elif len(occurring := names[np.unique(codes[used])].tolist()) < 2:
        raise InputError(
            f"A test needs two groups, but the {used.sum():,} usable samples have "
            f"{'only ' + format_examples(occurring) if occurring else 'none'}."
        )


def _check_annotations(
    tables: dict[str, Any], positions: dict[str, np.ndarray], groups: np.ndarray, given: Any
) -> None:
    """An AnnData object carries its sample table, which may show that rows are not independent."""
    for name, table in tables.items():
        if hasattr(table, "obs_names"):
            strata = [getattr(column, "name", None) for column in split_given(given, len(table))]
            annotations = table.obs.loc[:, ~table.obs.columns.isin(strata)]
            check_independent_rows(annotations.iloc[positions[name]], groups)


def _find_nonempty_rows(layer: Layer) -> np.ndarray:
    """Only rows whose first value is missing are scanned."""
    has_values = ~np.isnan(layer.matrix[layer.rows, :1]).any(axis=1)
    for index in np.flatnonzero(~has_values):
        has_values[index] = not np.isnan(layer.matrix[layer.rows[index]]).all()
    return has_values


def _add_batches(
    strata: Labels, matrices: dict[str, Matrix], positions: dict[str, np.ndarray], notes: list[str]
) -> Labels:
    """Matching makes a batch's samples dependent, so labels must be permuted within batches."""
    for name, matrix in matrices.items():
        if matrix.batches is not None:
            codes, levels = pd.factorize(matrix.batches)
            strata = combine_labels([strata, Labels(codes[positions[name]], len(levels))])
    if any(matrix.batches is not None for matrix in matrices.values()):
        notes.append("Batches were matched, so labels are permuted within batches.")
    return strata
