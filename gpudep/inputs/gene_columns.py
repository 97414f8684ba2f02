"""Identifies the columns of gene symbols and set names by their headers."""

import re
from collections.abc import Collection, Iterable, Mapping

# Patterns for column names, in order of precedence.
SYMBOL = [r".*symbols?|hugo|hgnc", r".*(gene|feature).?names?", r"genes?|targets?|members?|to"]
ENTREZ = [r".*entrez.*|.*gene.?id"]
_REGULATOR = r"(source|tf|regulator)"
SET_NAME = [
    r"gs.?name|(gene.?)?sets?(.?name)?",
    r"(pathway|term).?name",
    r"(pathway|term)s?",
    r"(gs|(gene.?)?set|pathway|term).?id",
    rf"{_REGULATOR}.?(gene)?.?(symbol|name)",
    r"tf|regulator",
    r"source",
]
_MEMBER = [r"target.*(symbol|name)s?", r"(gene.?)?symbols?", *SYMBOL, *ENTREZ]


def filter_names(columns: Collection[str], patterns: list[str]) -> list[str]:
    """Return the column names that match the first pattern that any of them matches."""
    for pattern in patterns:
        if matches := [name for name in columns if re.fullmatch(pattern, name, re.IGNORECASE)]:
            return matches
    return []


def select_set_columns(table: Mapping[str, Iterable[object]]) -> tuple[str, str] | None:
    """Return the columns of set names and of genes, or None if the header is ambiguous."""
    sets = filter_names(table, SET_NAME)
    others = [x for x in table if x not in sets and not re.match(_REGULATOR, x, re.IGNORECASE)]
    genes = filter_names(others, _MEMBER)
    if len(table) == 2:
        name = next(iter(sets or [column for column in table if column not in genes[-1:]]))
        return name, next(column for column in table if column != name)
    if len(sets) != 1 or len(genes) != 1:
        return None
    # Without a target column, "source" may name the database and another column the sets.
    if sets[0].lower() == "source" and not genes[0].lower().startswith("target"):
        remaining = (str(cell) for name in others if name not in genes for cell in table[name])
        if any(cell[:1].isalpha() for cell in remaining):
            return None
    return sets[0], genes[0]
