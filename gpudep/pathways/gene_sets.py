"""Gene sets, matched to a cohort's variables by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.backends.types import Sets
from gpudep.edge_count.sets import make_sets, select_sets
from gpudep.errors import InputError, Message, format_examples
from gpudep.inputs.frames import as_frame
from gpudep.inputs.gene_columns import select_set_columns
from gpudep.inputs.gene_names import strip_version
from gpudep.pathways.counts import PROBE_NAME

_SEPARATOR = re.compile(r"\s*(?:///|\|)\s*")
_ISLAND = re.compile(r"(?<=\w)---.*")
_GENE_MAP = Message("a gene map (gene_map= in prepare_expression).", "a gene map (--gene-map).")
_IDENTIFIERS = {
    "Ensembl identifiers": r"ENS[A-Z]*[GT]\d+",
    "probe identifiers": PROBE_NAME.pattern,
    "Entrez identifiers": r"(ENTREZID:)?\d+$",
}


class GeneSetMatches(NamedTuple):
    names: pd.Index
    sizes: np.ndarray  # each set's distinct genes
    matched: np.ndarray  # how many of them the data has
    variables: Sets  # in the order of their names; here a set may be empty
    notes: list[str]


def strip_island(name: str) -> str:
    """Remove the suffix of a CpG island, as in `PAK3---Cluster1`."""
    return _ISLAND.sub("", name) if "---" in name else name


def match_gene_sets(
    gene_sets: Any, genes: list[str], layer_offsets: Iterable[int] | None = None
) -> GeneSetMatches:
    """A variable named `A /// B` or `A|B` serves both genes.

    Each layer is matched separately. `layer_offsets` are their boundaries in `genes`.
    """
    gene_sets = _as_mapping(gene_sets)
    listed, spellings = pd.factorize(np.array(list(chain(*gene_sets.values())), object))
    spellings = [strip_version(str(gene).strip()) for gene in spellings]
    variables: list[tuple[int, ...]] = [()] * len(spellings)
    aliases: set[str] = set()
    for start, stop in pairwise([0, len(genes)] if layer_offsets is None else layer_offsets):
        index = _index_aliases(genes[start:stop], start)
        aliases.update(index)
        for i, alias in _resolve_spellings(spellings, index):
            variables[i] += index[alias]
    # Spellings that differ in case are one gene if they have the same variables.
    distinct: dict[tuple[str, tuple[int, ...]], int] = {}
    keys = zip(map(str.upper, spellings), variables, strict=True)
    of_spelling = np.array([distinct.setdefault(key, len(distinct)) for key in keys], np.int64)

    set_of = np.repeat(np.arange(len(gene_sets)), [len(members) for members in gene_sets.values()])
    known = listed >= 0
    set_of, gene = _deduplicate_pairs(set_of[known], of_spelling[listed[known]], len(distinct))
    n_owners = np.array([len(owners) for _, owners in distinct], np.int64)
    all_owners = np.fromiter(chain.from_iterable(owners for _, owners in distinct), np.int64)
    selected = select_sets(make_sets(n_owners, all_owners), gene)
    if not len(selected.members):
        raise InputError(
            f"No gene of the sets ({format_examples(spellings)}) is a column of the data "
            f"({format_examples(genes)}).",
            hint=_make_hint(spellings, genes),
        )

    # Sums run in the order of the names, so that the order of the columns changes nothing.
    used, members = np.unique(selected.members, return_inverse=True)
    by_name = np.argsort(np.array([genes[variable] for variable in used.tolist()]), kind="stable")
    owner_sets = np.repeat(set_of, n_owners[gene])
    owner_sets, ranks = _deduplicate_pairs(owner_sets, np.argsort(by_name)[members], len(used))
    count = len(gene_sets)
    return GeneSetMatches(
        pd.Index(list(gene_sets), name="gene_set", tupleize_cols=False),
        np.bincount(set_of, minlength=count),
        np.bincount(set_of[n_owners[gene] > 0], minlength=count),
        make_sets(np.bincount(owner_sets, minlength=count), used[by_name][ranks]),
        _describe_matches(spellings, n_owners[of_spelling] > 0, aliases, genes),
    )


def _as_mapping(gene_sets: Any) -> Mapping[Any, Any]:
    if isinstance(gene_sets, pd.Series):
        gene_sets = gene_sets.to_dict()
    if len(getattr(gene_sets, "shape", ())) == 2 and gene_sets.shape[1] >= 2:
        table = as_frame(gene_sets, "gene_sets").rename(columns=str)
        if not (columns := select_set_columns(dict(table.items()))):
            raise InputError(
                "Cannot determine the columns of sets and genes among "
                f"{format_examples(table, 8)}. Pass only those two columns as gene_sets."
            )
        source, target = columns
        gene_sets = table.groupby(source, sort=False, observed=True)[target].agg(list).to_dict()
    if not isinstance(gene_sets, Mapping) or not gene_sets:
        raise InputError(
            "gene_sets must map each set's name to its genes, or be a long table of sets and "
            "genes. read_gene_sets reads a GMT file."
        )
    for name, members in gene_sets.items():
        if isinstance(members, str) or not hasattr(members, "__len__"):
            raise InputError(f"Gene set {name!r} must be a list of genes, not {members!r}.")
    return gene_sets


def _index_aliases(genes: list[str], first_variable: int) -> dict[str, tuple[int, ...]]:
    """Map every name of a variable to the variables that have it."""
    index: dict[str, tuple[int, ...]] = {}
    for variable, name in enumerate(genes, first_variable):
        is_compound = "/" in name or "|" in name or "---" in name
        if not (is_compound or "." in name or name in index):  # the common case
            index[name] = (variable,)
            continue
        parts = _SEPARATOR.split(strip_island(name)) if is_compound else []
        for alias in map(strip_version, [name, *parts]):
            index[alias] = (*index.get(alias, ()), variable)
    return index


def _resolve_spellings(spellings: list[str], aliases: Collection[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of each spelling and its alias: the equal one, or else one in another case.

    In Drosophila, Dl and dl are different genes. If the data or the sets have such a pair, the
    case of the initial is significant for all names.
    """
    if all(spelling in aliases for spelling in spellings):
        yield from enumerate(spellings)
        return
    by_case = defaultdict(list)
    for alias in aliases:
        by_case[alias.upper()].append(alias)
    is_initial_significant = _has_initial_pair(aliases) or _has_initial_pair(set(spellings))
    for i, spelling in enumerate(spellings):
        if spelling in aliases:
            yield i, spelling
            continue
        excluded = _swap_initial(spelling) if is_initial_significant else None
        candidates = [alias for alias in by_case.get(spelling.upper(), []) if alias != excluded]
        if len(candidates) > 1:
            raise InputError(
                f"Gene {spelling!r} of the sets matches {format_examples(candidates)} of the data, "
                "which differ only in letter case. Spell it as in the data, or merge them with "
                + _GENE_MAP
            )
        if candidates:
            yield i, candidates[0]


def _swap_initial(name: str) -> str:
    return name[:1].swapcase() + name[1:]


def _has_initial_pair(names: Collection[str]) -> bool:
    return any(name[:1].islower() and _swap_initial(name) in names for name in names)


def _deduplicate_pairs(first: np.ndarray, second: np.ndarray, base: int) -> tuple[np.ndarray, ...]:
    keys = np.sort(first * base + second)
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(base, 1))


def _describe_matches(
    set_genes: list[str], is_matched: np.ndarray, aliases: set[str], genes: list[str]
) -> list[str]:
    notes = [f"Matched {is_matched.sum():,} of the {len(set_genes):,} genes in the sets."]
    if by_case := is_matched.sum() - len(set(set_genes).intersection(aliases)):
        notes[0] += f" Of these, {by_case:,} differ in letter case."
    if is_matched.sum() < 0.1 * min(len(set_genes), len(genes)):
        notes[0] += " That is few. " + _make_hint(set_genes, genes)
    return notes


def _make_hint(set_genes: list[str], genes: list[str]) -> str:
    for kind, pattern in _IDENTIFIERS.items():
        in_data, in_sets = (
            sum(bool(re.match(pattern, name)) for name in names[:500]) > len(names[:500]) / 2
            for names in (genes, set_genes)
        )
        if in_data != in_sets:
            return (
                f"The {'data has' if in_data else 'sets have'} {kind}: translate the data's names "
                "with "
                + _GENE_MAP
                + " A GCT or h5ad matrix that includes the symbols is its own gene map."
            )
    return "Check that both use one species and one kind of name, and that genes are columns."
