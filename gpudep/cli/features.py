"""Loading of the columns to screen, in memory or on disk, with their sample table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

import gpudep
from gpudep.cli.genotype_samples import read_genotype_samples
from gpudep.cli.reading import FeatureOptions, VariantOptions
from gpudep.errors import InputError
from gpudep.inputs.column_subset import ColumnSubset
from gpudep.io.binary import PARQUET
from gpudep.io.columns import check_roles, compute_row_mask, match_columns, parse_condition_column
from gpudep.io.genotype_file import GenotypeFile, check_thresholds
from gpudep.io.genotypes import is_genotype_path
from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels
from gpudep.io.plink_samples import decode_phenotype, get_key_columns
from gpudep.io.samples import match_samples


def read_features(
    source: FeatureOptions, given: list[str], targets: Sequence[str] = ()
) -> tuple[Any, pd.DataFrame, pd.DataFrame | None]:
    """Return the features, the `targets` and `given` columns for their rows, and any variants."""
    samples = source.samples
    id_column = source.id_column
    reading = source.reading
    if id_column and not samples:
        raise InputError("--id-column names a column of --samples. Give that table too.")
    roles = [*targets, *given]
    data = _open_data(source)
    variants = data.variants if isinstance(data, GenotypeFile) else None
    if samples:
        keys = _get_plink_keys(data)
        sample_ids = None
        if keys is None:
            excluded = _get_id_columns(data)
            table = reading.read_table(samples)
        else:
            excluded = [] if variants is not None else list(keys)
            table, id_column, sample_ids = read_genotype_samples(samples, keys, id_column, reading)
        rows, table = _match_rows(sample_ids or _get_sample_ids(data, excluded), table, id_column)
    else:
        table = _read_embedded_samples(data, roles, reading.where or [])
        rows = compute_row_mask(table, reading.where or [])
        table = table[rows]
    names = match_columns(table, roles)
    check_roles(names)
    # In a covariate, or in a table that is not PLINK's, 0 is a value like any other.
    if targets and get_key_columns(table.columns) and not reading.na_values:
        path = samples or source.data
        target_names = match_columns(table, targets)
        table = table.assign(**{name: decode_phenotype(path, table[name]) for name in target_names})
    if not samples:
        excluded = names if variants is None else []

    warn_near_duplicate_labels(table[names])
    is_selected = source.selection.select_columns(data.columns, excluded)
    if isinstance(data, pd.DataFrame):
        data = data.loc[rows, is_selected]
        warn_near_duplicate_labels(data)
        table = table[names].set_axis(data.index)
        if source.binning.bin:
            joined = pd.concat([data.drop(columns=names, errors="ignore"), table], axis=1)
            joined = source.binning.bin_table(joined)
            return joined.drop(columns=names), joined[names], None
        return data, table, None
    data = data if rows.all() else data.select_samples(rows)
    if isinstance(data, GenotypeFile):
        all_columns = data.columns
        data = _filter_genotypes(data, table, source.filters)
        if len(data.columns) < len(all_columns):
            is_selected = is_selected[all_columns.isin(data.columns)]
            if not is_selected.any():
                raise InputError("No variant of --columns passes --maf and --min-call-rate.")
        variants = data.variants
    table = source.binning.bin_table(table[names].set_axis(data.index))
    return (data if is_selected.all() else ColumnSubset(data, is_selected)), table, variants


def _open_data(source: FeatureOptions) -> Any:
    path = source.data
    filters = source.filters
    if is_genotype_path(path):
        check_thresholds(filters.maf, filters.min_call_rate)
        return gpudep.read_genotypes(path, region=filters.region)
    for name, value in asdict(filters).items():
        if value is not None:
            raise InputError(f"needs a genotype file, which {path} is not.", parameter=name)
    if not source.binning.bin and path.suffix.lower() in PARQUET:
        return gpudep.read_parquet_columns(path)
    return gpudep.read_table(path, **source.reading.get_keywords(path))


def _filter_genotypes(
    data: GenotypeFile, table: pd.DataFrame, filters: VariantOptions
) -> GenotypeFile:
    """Apply the filters that depend on the samples, and on the sexes that `table` adds."""
    for name in table.columns[table.columns.str.casefold() == "sex"]:
        # Ambiguous codes are no error until a screen needs the sexes, and can still be strata.
        with suppress(InputError):
            data = data.assign_sex(table[name].set_axis(data.index))
    return data.filter_variants(maf=filters.maf, min_call_rate=filters.min_call_rate)


def _read_embedded_samples(data: Any, roles: list[str], conditions: list[str]) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, GenotypeFile):
        if list(data.samples) == ["sex"] and {role.casefold() for role in roles} - {"sex"}:
            raise InputError(f"{data.path} has no phenotypes. Give them with --samples.")
        return data.samples
    names = match_columns(data.columns, [*roles, *map(parse_condition_column, conditions)])
    return data.read(list(dict.fromkeys(names)))


def _get_id_columns(data: Any) -> list[str]:
    """Return the first column, unless the index of `data` holds the sample identifiers."""
    has_names = data.index.name is not None or data.index.dtype.kind not in "iu"
    return [] if has_names else [data.columns[0]]


def _get_plink_keys(data: Any) -> pd.DataFrame | None:
    if isinstance(data, GenotypeFile):
        return data.sample_keys
    key_columns = get_key_columns(data.columns) if isinstance(data, pd.DataFrame) else []
    return data[key_columns] if key_columns else None


def _get_sample_ids(data: Any, identifier: list[str]) -> Any:
    if not identifier:
        return data.index
    return (data if isinstance(data, pd.DataFrame) else data.read(identifier))[identifier[-1]]


def _match_rows(
    names: Any, table: pd.DataFrame, id_column: str | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return a mask of the sample `names` that are in `table`, and `table` in their order."""
    positions = pd.DataFrame({"row": np.arange(len(names))}, index=pd.Index(names))
    matched, table = match_samples(positions, table, id_column=id_column)
    return np.isin(positions["row"], matched["row"]), table
