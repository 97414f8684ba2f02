"""The table of variants that all genotype formats share: names, chromosomes and regions."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_count, format_examples, log
from gpudep.runtime.file_names import FilePath

SEX_CHROMOSOME_NUMBERS = {"23": "X", "24": "Y"}
VARIANT_COLUMNS = ["variant", "chromosome", "position", "counted_allele", "other_allele"]

_LOCUS_COLUMNS = ["chromosome", "position", "other_allele", "counted_allele"]
_REFSEQ_CHROMOSOMES = {"NC_000023": "X", "NC_000024": "Y"}
MAX_POSITION = 2**62


class Region(NamedTuple):
    """An interval that includes both endpoints. `chromosome` is normalized."""

    chromosome: str
    start: int = -MAX_POSITION
    end: int = MAX_POSITION


def parse_regions(region: str | Iterable[str] | None) -> tuple[Region, ...]:
    texts = [region] if isinstance(region, str | int) else region or []
    return tuple(_parse_region(str(text).strip()) for text in texts)


def _parse_region(text: str) -> Region:
    if match := re.fullmatch(r"([^:,\s]+)(?::(\d[\d,]*)(?:-(\d[\d,]*))?)?", text):
        chromosome, start, end = match.groups()
        if start is None:
            return Region(normalize_chromosome(chromosome))
        first, last = (int(number.replace(",", "")) for number in (start, end or start))
        if first <= last <= MAX_POSITION:
            return Region(normalize_chromosome(chromosome), first, last)
    raise InputError(
        f"must be CHROMOSOME or CHROMOSOME:START-END with START at most END, not {text!r}.",
        parameter="region",
    )


def normalize_chromosome(name: str) -> str:
    code = name.upper().removeprefix("CHR")
    return _REFSEQ_CHROMOSOMES.get(code.partition(".")[0], code)


def is_on_chromosomes(variants: pd.DataFrame, *codes: str) -> np.ndarray:
    """Return whether each variant is on one of the chromosomes with these normalized `codes`."""
    chromosomes = variants["chromosome"]
    normalized = {name: normalize_chromosome(name) for name in chromosomes.cat.categories}
    # PLINK numbers the human X and Y as 23 and 24, and ends at 26. Other species go higher.
    has_more_autosomes = any(code.isdecimal() and int(code) > 26 for code in normalized.values())
    aliases = {} if has_more_autosomes else SEX_CHROMOSOME_NUMBERS
    names = [name for name, code in normalized.items() if {code, aliases.get(code)} & set(codes)]
    return chromosomes.isin(names).to_numpy()


def is_in_region(variants: pd.DataFrame, region: Region) -> np.ndarray:
    is_in_interval = variants["position"].between(region.start, region.end).to_numpy()
    return is_in_interval & is_on_chromosomes(variants, region.chromosome)


def log_multiallelic_count(path: FilePath, count: int) -> None:
    if count:
        records = format_count(count, "multi-allelic record")
        log.info(f"{path}: split {records} into one variant for each ALT allele.")


def name_unnamed_variants(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the identifier "." with CHROMOSOME:POSITION:REF:ALT."""
    is_unnamed = table["variant"] == "."
    if not is_unnamed.any():
        return table
    return table.assign(variant=table["variant"].mask(is_unnamed, _format_loci(table[is_unnamed])))


def index_variants(path: FilePath, table: pd.DataFrame) -> pd.DataFrame:
    """Move the column `variant` to the index, and make its names unique."""
    table = table.astype(
        dict.fromkeys(["chromosome", "counted_allele", "other_allele"], "category")
    )
    names = table.pop("variant").copy()
    if (is_duplicate := names.duplicated(keep=False)).any():
        examples = format_examples(names[is_duplicate].unique())
        names[is_duplicate] += ":" + _format_loci(table[is_duplicate])
        rank = names.groupby(names).cumcount()
        names[rank > 0] += "#" + (rank[rank > 0] + 1).astype(str)
        log.info(f"{path}: the names {examples} repeat, so position and alleles were appended.")
    return table.set_axis(pd.Index(names, name="variant"))


def _format_loci(table: pd.DataFrame) -> pd.Series:
    chromosome, position, other, counted = (table[name].astype(str) for name in _LOCUS_COLUMNS)
    return chromosome + ":" + position + ":" + other + ":" + counted
