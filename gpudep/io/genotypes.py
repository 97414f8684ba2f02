"""Opens a genotype file of any format."""

from collections.abc import Callable, Iterable
from pathlib import Path

from gpudep.errors import InputError
from gpudep.io.genotype_file import GenotypeFile, check_thresholds
from gpudep.io.pgen import PGEN, open_pgen
from gpudep.io.plink import PLINK, read_plink
from gpudep.io.unsupported import check_format_supported
from gpudep.io.variants import parse_regions
from gpudep.io.vcf import VCF, open_vcf
from gpudep.runtime.file_names import FilePath, get_file_type


def read_genotypes(
    path: FilePath,
    *,
    maf: float | None = None,
    min_call_rate: float | None = None,
    region: str | Iterable[str] | None = None,
) -> GenotypeFile:
    """Open PLINK 1, PGEN, VCF or BCF genotypes for a screen, without loading them into memory.

    Parameters
    ----------
    path : path
        A .vcf, .vcf.gz or .bcf file, any file of a PLINK file set, or the set's prefix. VCF and
        BCF are parsed once, into the temporary directory, and need no index.
    maf : float, optional
        Keep the variants with at least this minor allele frequency.
    min_call_rate : float, optional
        Keep the variants with a hard call in at least this fraction of the samples.
    region : str or list of str, optional
        Keep the variants in ``"7"`` or ``"chr7:1000-2000"``, which includes both endpoints.

    Returns
    -------
    GenotypeFile
        Its `samples` hold `sex` and any phenotypes, and its `variants` hold `chromosome`,
        `position`, `counted_allele` (ALT, or PLINK 1's first allele) and `other_allele`.
        ``select_samples``, ``filter_variants`` and ``assign_sex`` return views.
        ``read_columns`` and ``read_dosages`` return the values at some column indices.
    """
    check_thresholds(maf, min_call_rate)
    region = region if region is None or isinstance(region, str | int) else list(region)
    regions = parse_regions(region)
    path = Path(path)
    if _get_extension(path) in VCF:
        genotypes: GenotypeFile = open_vcf(path, regions)
    else:
        genotypes = _select_fileset_reader(path)(path)
    return genotypes.filter_variants(maf=maf, min_call_rate=min_call_rate, region=region)


def is_genotype_path(path: Path) -> bool:
    return _get_extension(path) in (*PLINK, *PGEN, *VCF) or bool(_find_filesets(path))


def _get_extension(path: Path) -> str:
    return get_file_type(path.with_suffix("") if path.suffix.lower() in (".bgz", ".zst") else path)


def _find_filesets(prefix: Path) -> list[Path]:
    candidates = [Path(f"{prefix}{suffix}") for suffix in (".bed", ".bed.gz", ".pgen")]
    return [] if prefix.is_file() else [path for path in candidates if path.is_file()]


def _select_fileset_reader(path: Path) -> Callable[[Path], GenotypeFile]:
    extensions = {_get_extension(each) for each in _find_filesets(path) or [path]}
    if len(extensions) > 1:
        raise InputError(f"Both {path}.bed and {path}.pgen exist. Name one of them.")
    if extensions <= {*PGEN}:
        return open_pgen
    if extensions <= {*PLINK}:
        return read_plink
    check_format_supported(path)
    raise InputError(f"{path} is not a .bed, .pgen, .vcf or .bcf file, or the prefix of one.")
