"""Equivalent spellings of gene identifiers."""

import re

_VERSIONED_ID = re.compile(r"(ENS[A-Z]*[GTP]\d+|[NX][MRP]_\d+)\.\d+")


def strip_version(name: str) -> str:
    """Remove the version from an Ensembl or RefSeq identifier. Symbols keep their dots."""
    match = _VERSIONED_ID.fullmatch(name) if "." in name else None
    return match[1] if match else name
