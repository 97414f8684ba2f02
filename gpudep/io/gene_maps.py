"""Reads maps from probes or other names to gene symbols."""

from collections.abc import Iterable

import pandas as pd

from gpudep.errors import InputError, Message, format_examples, log
from gpudep.inputs.gene_columns import ENTREZ, SYMBOL, filter_names
from gpudep.inputs.gene_names import strip_version
from gpudep.io.columns import find_column
from gpudep.io.gene_tables import TextColumns, group_genes, read_text_columns
from gpudep.runtime.file_names import FilePath

_PROBE = [r"probe.?(set)?.?(id)?|pr_id"]
# Two species share a few symbols, so the data's column must only outnumber the others.
_MIN_OVERLAP_RATIO = 4


def read_gene_map(
    path: FilePath,
    *,
    source: str | None = None,
    target: str | None = None,
    names: Iterable[str] = (),
    encoding: str = "auto",
) -> pd.Series:
    """Read the gene symbol of each probe or other name.

    Parameters
    ----------
    path : path
        A CHIP file, a GEO platform annotation, any table with names and symbols, or a GCT or
        h5ad matrix whose gene annotations include the symbols.
    source : str, optional
        The column of names. The default is the probe column or the first. Entrez IDs are
        mapped too, both as ``780`` and as ``ENTREZID:780``.
    target : str, optional
        The column of symbols; by default the one named like that, or the second of two.
    names : iterable of str, optional
        The names to be translated. They identify `source`, and thus the direction of a table
        of orthologs.
    encoding : str
        As for `read_table`.

    Returns
    -------
    Series
        Symbols, indexed by distinct names. Several symbols of one name are joined by `` /// ``.
        Names without a symbol (``-666``, ``---`` or blank) are left out.
    """
    table = read_text_columns(path, encoding)
    if len(table) < 2:
        raise InputError(f"{path} has only the column {format_examples(table)}: no gene symbols.")
    known = {strip_version(str(name)) for name in names}
    overlaps = {
        column: len(known.intersection(map(strip_version, cells))) if known else 0
        for column, cells in table.items()
    }
    source = source and find_column(table, source)
    target = find_column(table, target) if target else _select_target(path, table, source, overlaps)
    others = [column for column in table if column != target]
    entrez = filter_names([source] if source else others, ENTREZ)
    source = source or _select_source(others, target, overlaps)
    symbols = group_genes(zip(table[source], table[target], strict=True))
    if entrez:
        # In "1 /// 2" and "A /// B" the orders differ, so only single IDs are unambiguous.
        pairs = zip(table[entrez[0]], table[target], strict=True)
        by_id = group_genes(pair for pair in pairs if pair[0].isdecimal())
        bare = {} if any(map(str.isdecimal, symbols)) else by_id  # Probes can be numbers too.
        symbols = symbols | bare | {f"ENTREZID:{key}": genes for key, genes in by_id.items()}
    mapped = {name: " /// ".join(genes) for name, genes in symbols.items() if name and genes}
    if not mapped:
        raise InputError(f"Column {target!r} of {path} has no symbols.")
    log.info(f"{path}: took symbols from column {target!r} for the names in {source!r}.")
    return pd.Series(mapped, name="symbol").rename_axis("name")


def _select_target(
    path: FilePath, table: TextColumns, source: str | None, overlaps: dict[str, int]
) -> str:
    best, second = sorted(table, key=overlaps.__getitem__, reverse=True)[:2]
    is_dominant = overlaps[best] > _MIN_OVERLAP_RATIO * overlaps[second]
    excluded = source or (best if is_dominant else None)
    others = [name for name in table if name != excluded and not _has_descriptions(table[name])]
    candidates = filter_names(others, SYMBOL) or filter_names(table, SYMBOL)
    if not candidates and len(table) == 2:
        candidates = [name for name in list(table)[0 if source else 1 :] if name != excluded]
    if len(candidates) != 1:
        raise InputError(
            f"Cannot determine which column of {path} has the symbols: it has "
            f"{format_examples(table, 8)}.",
            hint=Message("Pass source= and target=.", "Pass --gene-map-columns FROM,TO."),
        )
    return candidates[0]


def _has_descriptions(cells: list[str]) -> bool:
    """A column called GENENAME may hold phrases such as "tumor protein p53"."""
    return 2 * sum(" " in cell and "///" not in cell for cell in cells) > sum(map(bool, cells))


def _select_source(columns: list[str], target: str, overlaps: dict[str, int]) -> str:
    default = (filter_names(columns, _PROBE) or columns)[0]
    best = max(columns, key=overlaps.__getitem__)
    return best if not overlaps[default] and overlaps[best] > overlaps[target] else default
