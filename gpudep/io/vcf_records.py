"""Iterates over the records of a VCF or BCF file, and rejects those that are truncated."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import IO, Any

from gpudep.errors import InputError
from gpudep.io.variants import MAX_POSITION, SEX_CHROMOSOME_NUMBERS, Region, normalize_chromosome

_BGZF_END_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_GZIP_MAGIC = b"\x1f\x8b"
_HTSLIB_LOG_ERRORS = 1
_FIXED_COLUMN_COUNT = 9
_DOSAGE_HEADER = {"ID": "DS", "Number": "A", "Type": "Float", "Description": "Dosage"}


def open_reader(path: Path) -> Any:
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    # htslib warns of each undeclared contig and field, none of which changes a genotype.
    set_htslib_log_level(_HTSLIB_LOG_ERRORS)
    try:
        _check_layout(path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    try:
        reader = VCF(str(path), lazy=True)
    except Exception as error:  # cyvcf2 raises the base class.
        raise InputError(
            f"{path} has no valid VCF header.",
            hint="It must start with ##fileformat, and its #CHROM line must name each sample once.",
        ) from error
    if not reader.samples:
        raise InputError(f"{path} lists variants but no samples, so it has no genotypes.")
    if "##FORMAT=<ID=DS," not in reader.raw_header:
        reader.add_format_to_header(_DOSAGE_HEADER)  # An undeclared field is parsed as text.
    return reader


def iterate_records(path: Path, reader: Any, regions: tuple[Region, ...]) -> Iterator[Any]:
    """Yield every record, or a superset of those in `regions`."""
    location = "at its first record"
    records = _query_records(path, reader, regions)
    while True:
        try:
            record = next(records, None)
        except Exception as error:  # cyvcf2 raises the base class.
            raise InputError(
                f"{path} is truncated or malformed {location}.",
                hint="Each line needs one field for each sample, and no trailing spaces. "
                "Remove any empty lines, or download the file again.",
            ) from error
        if record is None:
            return
        if not record.CHROM:  # An empty line.
            continue
        location = f"after {record.CHROM}:{record.POS}"
        yield record


def _query_records(path: Path, reader: Any, regions: tuple[Region, ...]) -> Iterator[Any]:
    codes = {region.chromosome for region in regions}
    # Whether 23 and 24 are X and Y depends on the other chromosomes of the file.
    if not regions or codes & SEX_CHROMOSOME_NUMBERS.keys():
        yield from _scan_records(path, reader)
        return
    if codes & {"X", "Y"}:
        # Sexes and pseudo-autosomal regions are inferred from every record of these.
        regions += tuple(map(Region, ["X", "Y", *SEX_CHROMOSOME_NUMBERS]))
    spans = {}
    for code in {region.chromosome for region in regions}:
        _, starts, ends = zip(*(each for each in regions if each.chromosome == code), strict=True)
        spans[code] = min(starts), max(ends)

    def is_selected(record: Any) -> bool:
        start, end = spans.get(normalize_chromosome(record.CHROM), (1, 0))
        return start <= record.POS <= end

    # The index cannot be queried for a contig that the header omits.
    contigs = [name for name in _list_contigs(reader) if normalize_chromosome(name) in spans]
    if not (_has_current_index(path) and codes <= set(map(normalize_chromosome, contigs))):
        yield from filter(is_selected, _scan_records(path, reader))
        return
    for name in contigs:
        start, end = spans[normalize_chromosome(name)]
        query = name if end == MAX_POSITION else f"{name}:{max(start, 1)}-{max(end, 1)}"
        yield from filter(is_selected, reader(query))


def _scan_records(path: Path, reader: Any) -> Iterator[Any]:
    """Yield every record, and declare the contigs if the header omits one.

    cyvcf2 ignores a parse error in the first record of an undeclared contig, and then crashes.
    """
    declared = {"", *_list_contigs(reader)}
    for index, record in enumerate(reader):
        if record.CHROM not in declared:
            with _open_text(path) as lines, closing(open_reader(path)) as second_reader:
                names = {line.partition(b"\t")[0].strip() for line in lines if line[:1] != b"#"}
                for name in {name.decode() for name in names} - declared:
                    second_reader.add_to_header(f"##contig=<ID={name}>")
                yield from islice(second_reader, index, None)
            return
        yield record


def _list_contigs(reader: Any) -> list[str]:
    contigs = (entry for entry in reader.header_iter() if entry["HeaderType"] == "CONTIG")
    return [contig["ID"] for contig in contigs]


def _open_text(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as file:
        is_compressed = file.read(2) == _GZIP_MAGIC
    return gzip.open(path) if is_compressed else path.open("rb")


def _has_current_index(path: Path) -> bool:
    indexes = [Path(f"{path}{suffix}") for suffix in (".csi", ".tbi")]
    times = [index.stat().st_mtime for index in indexes if index.is_file()]
    return bool(times) and min(times) >= path.stat().st_mtime


def _check_layout(path: Path) -> None:
    """Detect the damage that htslib accepts."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1024))
        end = file.read()
    is_compressed = start.startswith(_GZIP_MAGIC)
    if is_compressed and start[12:14] == b"BC" and not end.endswith(_BGZF_END_BLOCK):
        raise InputError(f"{path} is truncated: it lacks the end-of-file block of bgzip.")
    with _open_text(path) as stream:
        if stream.read(2) != b"##":  # BCF, or a file that htslib rejects.
            return
        lines = (line.split() for line in stream if line.strip())
        header = next((fields for fields in lines if fields[0] == b"#CHROM"), None)
        first_record = stream.readline().rstrip().split(b"\t")
    if header and _FIXED_COLUMN_COUNT < len(header) < len(first_record):
        raise InputError(
            f"The first record of {path} has {len(first_record):,} columns, but its #CHROM line "
            f"has {len(header):,}."
        )
    # A cut inside the last field leaves a valid haploid call or a valid shorter dosage.
    if not is_compressed and not re.search(rb"(\n|\t[\d.][/|][\d.])\Z", end):
        raise InputError(
            f"{path} may be truncated: its last line has no line ending.",
            hint="If the line is complete, add the line ending.",
        )
