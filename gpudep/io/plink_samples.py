"""PLINK's sample tables (.fam, phenotype, covariate and .raw files): keys and missing codes."""

from collections.abc import Collection

import pandas as pd

from gpudep.errors import format_examples, log
from gpudep.io.columns import as_text
from gpudep.io.values import MISSING, MISSING_AMONG_NUMBERS
from gpudep.runtime.file_names import FilePath

FAM_COLUMNS = ["family", "sample", "father", "mother", "sex"]
_SEX_CODES = {"1": 1, "m": 1, "male": 1, "2": 2, "f": 2, "female": 2}
_RAW_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def get_key_columns(names: Collection[str]) -> list[str]:
    """Return the leading FID and IID, or IID, of a PLINK header. Other headers have none."""
    leading = [name for name, _ in zip(names, range(2), strict=False)]
    keys = [str(name).removeprefix("#").upper() for name in leading]
    return leading if keys == ["FID", "IID"] else leading[: keys[:1] == ["IID"]]


def make_phenotype_names(count: int) -> list[str]:
    return [f"phenotype{number if number > 1 else ''}" for number in range(1, count + 1)]


def decode_table(path: FilePath, table: pd.DataFrame) -> pd.DataFrame:
    """Apply PLINK's missing codes to a table that has a PLINK header."""
    key_count = len(get_key_columns(table.columns))
    if not key_count:
        return table
    if list(table.columns[: len(_RAW_COLUMNS)]) == _RAW_COLUMNS:
        phenotype = decode_phenotype(path, table["PHENOTYPE"])
        return table.assign(SEX=decode_sex(table["SEX"]), PHENOTYPE=phenotype)
    decoded = mask_minus_nine(path, table.iloc[:, key_count:])
    return pd.concat([table.iloc[:, :key_count], decoded], axis=1)


def decode_samples(path: FilePath, table: pd.DataFrame, traits: list[str]) -> pd.DataFrame:
    """Decode the text columns of a .fam or .psam file, and index them by sample."""
    for parent in table.columns.intersection(["father", "mother"]):
        table[parent] = table[parent].mask(table[parent] == "0")
    table["sex"] = decode_sex(table["sex"])
    for trait in traits:
        table[trait] = decode_phenotype(path, table[trait])
    names = table["sample"]
    if not names.is_unique and "family" in table:
        examples = format_examples(names[names.duplicated()].unique())
        log.info(f"{path}: the samples {examples} repeat, so all are named FAMILY_SAMPLE.")
        names = table["family"] + "_" + names
    return table.set_axis(pd.Index(names, name="sample"))


def mask_minus_nine(path: FilePath, table: pd.DataFrame) -> pd.DataFrame:
    is_missing = table.isin([-9, "-9"])
    if count := is_missing.to_numpy().sum():
        log.info(f"{path}: {count:,} values are -9, which is PLINK's code for a missing value.")
    return table.mask(is_missing) if count else table


def decode_sex(codes: pd.Series) -> pd.Series:
    """Return 1 for males, 2 for females, and NaN for any other code."""
    return pd.Series(as_text(codes), codes.index, name=codes.name).str.lower().map(_SEX_CODES)


def decode_phenotype(path: FilePath, codes: pd.Series) -> pd.Series:
    """-9 is missing. So is 0 among the 1 and 2 of controls and cases, but not beside 1 alone."""
    codes = codes.mask(codes.isin([*MISSING, *MISSING_AMONG_NUMBERS, "-9"]))
    numbers = pd.to_numeric(codes, errors="coerce")
    if numbers.count() < codes.count():
        return codes
    numbers = numbers.mask(numbers == -9)
    values = set(numbers.dropna())
    if values == {0, 1}:
        log.info(f"{path}: {codes.name} holds 0 and 1, which are taken as controls and cases.")
    elif 0 in values and values <= {0, 1, 2}:
        log.info(f"{path}: the {(numbers == 0).sum():,} zeros in {codes.name} are missing values.")
        numbers = numbers.mask(numbers == 0)
    return numbers
