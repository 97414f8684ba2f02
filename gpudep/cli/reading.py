"""The options for reading files and selecting their rows and columns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gpudep
from gpudep.cli.options import DATA, Encoding, IdColumn, argument, option, split_list
from gpudep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ReadOptions:
    where: Annotated[
        list[str] | None,
        option("Keep the rows with these values; != for others. Repeatable.", "COLUMN=A,B", DATA),
    ] = None
    encoding: Encoding = None
    decimal: Annotated[
        Literal[".", ","] | None, option("The decimal mark, if it is ambiguous.", "MARK", DATA)
    ] = None
    na_values: Annotated[
        list[str] | None, option("Missing-value markers, replacing NA, ? and others.", "A,B", DATA)
    ] = None
    sheet: Annotated[
        list[str] | None, option("The sheet of workbooks; FILE=NAME for one.", "NAME", DATA)
    ] = None

    def get_keywords(self, path: Path) -> dict[str, Any]:
        return {
            "encoding": get_encoding(path, self.encoding),
            "decimal": self.decimal,
            "na_values": split_list(self.na_values) or None,
            "sheet": _get_file_setting(path, self.sheet),
        }

    def read_table(self, path: Path) -> "pd.DataFrame":
        from gpudep.io.columns import select_rows

        return select_rows(gpudep.read_table(path, **self.get_keywords(path)), self.where or [])


def get_encoding(path: Path, encodings: list[str] | None) -> str:
    return _get_file_setting(path, encodings) or "auto"


def _get_file_setting(path: Path, settings: list[str] | None) -> str | None:
    """Return the ``FILE=VALUE`` setting for `path`, or else the setting without a file."""
    values = dict(setting.rpartition("=")[::2] for setting in settings or [])
    matches = (value for file, value in values.items() if file == path.name or Path(file) == path)
    return next(matches, values.get(""))


@dataclass(frozen=True)
class BinOptions:
    bin: Annotated[
        list[str] | None,
        option("Cut these numeric columns at quantiles; * is a wildcard.", "COLUMNS", DATA),
    ] = None
    bins: Annotated[int, option("The number of quantile groups.", "N", DATA, min=2)] = 3

    def bin_table(self, table: "pd.DataFrame") -> "pd.DataFrame":
        from gpudep.io.binning import bin_columns
        from gpudep.io.columns import match_columns

        return bin_columns(table, match_columns(table, self.bin), self.bins) if self.bin else table


@dataclass(frozen=True)
class ColumnOptions:
    columns: Annotated[
        list[str] | None, option("Use only these columns; * is a wildcard.", "COLUMNS", DATA)
    ] = None
    drop: Annotated[
        list[str] | None, option("Leave out these columns; * is a wildcard.", "COLUMNS", DATA)
    ] = None

    def select_columns(self, names: "pd.Index", excluded: list[str]) -> Any:
        """Return a mask of `names`. The `excluded` columns have another role."""
        from gpudep.io.columns import match_columns

        is_selected = ~names.isin([*excluded, *match_columns(names, self.drop or [])])
        if self.columns:
            is_selected &= names.isin(match_columns(names, self.columns))
        if not is_selected.any():
            raise InputError("No column is left to test. Check the table, --columns and --drop.")
        return is_selected


@dataclass(frozen=True)
class VariantOptions:
    maf: Annotated[
        float | None, option("The minimum minor allele frequency of a variant.", "X", DATA)
    ] = None
    min_call_rate: Annotated[
        float | None, option("The minimum fraction of samples with a call.", "X", DATA)
    ] = None
    region: Annotated[
        list[str] | None, option("Keep the variants in 7 or 7:1-5000. Repeatable.", "REGION", DATA)
    ] = None


@dataclass(frozen=True, kw_only=True)
class FeatureOptions:
    data: Annotated[
        Path,
        argument("A table with a row per sample, or .bed, .pgen, VCF or BCF genotypes.", "DATA"),
    ]
    samples: Annotated[
        Path | None, option("Take the target and strata from this table.", "FILE", DATA)
    ] = None
    id_column: IdColumn = None
    selection: ColumnOptions
    filters: VariantOptions
    reading: ReadOptions
    binning: BinOptions
