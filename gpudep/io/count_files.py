"""Per-sample read counts from STAR, the GDC and HTSeq, and the file names of such pipelines."""

import re
from io import StringIO
from pathlib import Path

import pandas as pd

from gpudep.errors import InputError, format_examples, log
from gpudep.io.columns import find_column
from gpudep.io.text import read_text
from gpudep.runtime.file_names import FilePath

SUMMARY_ROW = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
)
STAR_COLUMNS = ["unstranded", "stranded_first", "stranded_second"]
COUNT_FILE = re.compile(
    r"(ReadsPerGene\.out\.tab|(rna_seq\.)?(augmented_)?star_gene_counts\.tsv"
    r"|htseq([._-]counts?)?(\.txt|\.tsv)?|\.counts)(\.gz)?$",
    re.IGNORECASE,
)
_ALIGNMENT_FILE = re.compile(
    r"(Aligned|accepted_hits)?"
    r"([._-](aligned|sorted|sort|sortedByCoord|out|dedup|markdup|rmdup|filtered))*\.(bam|sam|cram)$"
)


def extract_sample_name(identifier: str) -> str:
    """Return S01 for bam/S01.sorted.bam or S01/ReadsPerGene.out.tab, and other text unchanged."""
    if not (suffix := _ALIGNMENT_FILE.search(identifier) or COUNT_FILE.search(identifier)):
        return identifier
    return re.split(r"[/\\]", identifier[: suffix.start()].rstrip("._-/\\"))[-1] or identifier


def read_count_directory(directory: FilePath, encoding: str, layer: str | None) -> pd.DataFrame:
    """Read the count files below `directory` as samples by genes. `layer` names their column."""
    paths = sorted(
        path
        for path in Path(directory).rglob("[!.]*")
        if COUNT_FILE.search(path.name) and path.is_file()
    )
    if not paths:
        raise InputError(
            f"The directory {directory} has no file named *ReadsPerGene.out.tab, "
            "*star_gene_counts.tsv, *htseq.txt or *.counts. Pass a matrix file instead."
        )
    samples = [_read_count_file(path, encoding, layer) for path in paths]
    for path, counts in zip(paths, samples, strict=True):
        if len(unshared := counts.index.symmetric_difference(samples[0].index)):
            raise InputError(
                f"{path} and {paths[0]} list different genes ({format_examples(unshared)}). Check "
                "that both are complete and were counted with one annotation."
            )
    log.info(f"{directory}: read column {samples[0].name!r} of {len(paths):,} count files.")
    names = [extract_sample_name(str(path)) for path in paths]
    return pd.concat(samples, axis=1).set_axis(names, axis=1).T


def _read_count_file(path: Path, encoding: str, layer: str | None) -> pd.Series:
    text = re.sub(r"\A(#.*\n)+", "", read_text(path, encoding))
    header = 0 if text.startswith("gene_id\t") else None
    try:
        table = pd.read_csv(
            StringIO(text), sep="\t", header=header, index_col=0, converters={0: str}
        )
        if header is None:
            table.columns = pd.Index(STAR_COLUMNS if table.shape[1] == 3 else ["count"])
        table = table[~table.index.str.fullmatch(SUMMARY_ROW.pattern)]
        column = find_column(table, layer or ("count" if "count" in table else "unstranded"))
        counts = table[column].astype(float)
    except ValueError as error:
        raise InputError(f"Cannot read {path} as STAR or HTSeq counts: {error}") from error
    if len(invalid := counts.index[counts.isna() | counts.index.duplicated()]):
        raise InputError(f"{path} needs exactly one count for {format_examples(invalid)}.")
    return counts
