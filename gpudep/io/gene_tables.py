"""Tables of gene names: reads them as text."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from gpudep.errors import InputError, format_examples, log
from gpudep.inputs.gene_columns import SET_NAME, SYMBOL, filter_names
from gpudep.io import binary
from gpudep.io.columns import as_text
from gpudep.io.gct import read_gct_genes
from gpudep.io.samples import is_row_counter
from gpudep.io.tables import read_raw_table
from gpudep.runtime.file_names import FilePath, get_file_type

TextColumns = dict[str, list[str]]

_HEADING = r"\D*(gene|symbol|name|\bid|_id|entrez|ensembl)\D*"
_NO_GENE = {"", "-666", "---", "NA", "N/A", "#N/A", "NULL", "null", "?"}


def read_text_columns(path: FilePath, encoding: str) -> TextColumns:
    """Read a table, or the gene annotations of a matrix. Two columns may lack their header."""
    if get_file_type(path) == ".gct":
        return read_gct_genes(path, encoding)
    if get_file_type(path) in (*binary.PARQUET, ".h5ad"):
        read_frame = binary.read_h5ad_var if get_file_type(path) == ".h5ad" else binary.read_parquet
        return {str(name): as_text(cells) for name, cells in read_frame(path).items()}
    table = read_raw_table(path, encoding)
    columns = zip(table.names, (as_text(cells.to_pylist()) for cells in table.columns), strict=True)
    nonempty = [(name, cells) for name, cells in columns if name or any(cells)]
    if len(nonempty) > 2 and not nonempty[0][0] and is_row_counter(nonempty[0][1]):
        del nonempty[0]
    names = [name for name, _ in nonempty]
    if (
        len(nonempty) == 2
        and not filter_names(names, [*SYMBOL, *SET_NAME])
        and not filter_names(names[1:], [_HEADING])
    ):
        log.info(
            f"{path}: took the first row ({format_examples(names)}) for data, not for a header."
        )
        return {str(i): [name, *cells] for i, (name, cells) in enumerate(nonempty, 1)}
    return {name or "row_name": cells for name, cells in nonempty}


def check_column_pair(columns: Collection[str], parameter: str) -> None:
    if len(columns) != 2 or len(set(columns)) != 2:
        raise InputError(
            parameter + f" takes two different column names, not {format_examples(columns)}."
        )


def group_genes(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the distinct genes of each name."""
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for name, gene in pairs:
        groups[name][gene] = None
    return {name: [x for x in genes if x not in _NO_GENE] for name, genes in groups.items()}
