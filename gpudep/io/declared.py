"""Applies the columns and levels that a domain file or a network declares to a table."""

import pandas as pd

from gpudep.errors import InputError, format_examples, log
from gpudep.io.bif import read_network
from gpudep.io.columns import as_text, find_column
from gpudep.io.network_domains import read_domains
from gpudep.runtime.file_names import FilePath, get_file_type


def apply_domains(table: pd.DataFrame, path: FilePath, *, encoding: str = "auto") -> pd.DataFrame:
    """Select the columns of a .dom or .bif file, with all declared levels as categories."""
    if get_file_type(path) == ".bif":
        tables = read_network(path, encoding=encoding).tables
        domains: dict[str, object] = {name: cpt.levels for name, cpt in tables.items()}
    else:
        domains = dict(read_domains(path, encoding=encoding))
    columns = {name: find_column(table, name) for name in domains}
    if len(undeclared := table.columns.difference(list(columns.values()), sort=False)):
        log.info(f"Left out {format_examples(undeclared)}, which {path} lacks.")
    return pd.DataFrame(
        {name: _apply_domain(table[columns[name]], domains[name], path) for name in domains}
    )


def _apply_domain(column: pd.Series, levels: object, path: FilePath) -> pd.Series:
    if not isinstance(levels, tuple):
        if column.dtype.kind not in "iuf":
            raise InputError(f"Column {column.name!r} holds text, but {path} declares numbers.")
        return column
    codes, values = pd.factorize(column)
    texts = as_text(values)
    if undeclared := [value for value in texts if value not in levels]:
        raise InputError(
            f"Column {column.name!r} has {format_examples(undeclared)}, but {path} declares only "
            f"{format_examples(levels, 8)}. Correct one of the files."
        )
    labels = pd.Categorical.from_codes(codes, texts).set_categories(levels)
    return pd.Series(labels, column.index)
