"""The options that turn matrices and a sample table into the cohort of a pathway screen."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gpudep
from gpudep.cli.options import DATA, IdColumn, option
from gpudep.cli.reading import ReadOptions, get_encoding
from gpudep.errors import InputError
from gpudep.runtime.file_names import get_file_type

if TYPE_CHECKING:
    import pandas as pd

    from gpudep.pathways.matrix import Matrix

Layers = dict[str, "Matrix"]


def parse_layers(arguments: list[str]) -> dict[str, Path]:
    """Parse ``NAME=FILE`` or ``FILE`` arguments. The default name is the stem of the file."""
    layers: dict[str, Path] = {}
    for argument in arguments:
        name, equals, file = argument.partition("=")
        if not equals or Path(argument).is_file():
            name, file = "", argument
        name = name or Path(Path(file).name.removesuffix(".gz")).stem
        if name in layers:
            raise InputError(f"Two layers are called {name!r}. Name each one as NAME=FILE.")
        layers[name] = Path(file)
    return layers


@dataclass(frozen=True)
class CohortOptions:
    samples: Annotated[
        Path | None,
        option("A table of samples, or a CLS file. Default: the first matrix.", "FILE", DATA),
    ] = None
    id_column: IdColumn = None
    tcga_patients: Annotated[
        bool, option("Match long TCGA barcodes to patients.", None, DATA, "--tcga-patients")
    ] = False
    genes: Annotated[
        Literal["auto", "rows", "columns"],
        option("Whether genes are rows or columns.", "SIDE", DATA),
    ] = "auto"
    annotation: Annotated[
        list[str] | None,
        option("A column of the first matrix that holds no values. Repeatable.", "COLUMN", DATA),
    ] = None
    layer: Annotated[
        str | None,
        option("A layer of an h5ad file (or raw), or a column of STAR counts.", "NAME", DATA),
    ] = None

    @property
    def has_classes(self) -> bool:

        return self.samples is not None and get_file_type(self.samples) == ".cls"

    def read_cohort(
        self, files: dict[str, Path], reading: ReadOptions, roles: list[str]
    ) -> tuple[Layers, "pd.DataFrame"]:
        """Return the layers and the sample table, aligned. `roles` name its columns."""
        from gpudep.io.columns import match_columns, select_rows
        from gpudep.io.expression import check_layer

        check_layer(self.layer, files.values())
        (first, path), *others = files.items()
        id_column = self.id_column
        if self.samples and self.has_classes:
            matrix = self._read_layer(path, reading, None, self.annotation)
            encoding = get_encoding(self.samples, reading.encoding)
            labels = gpudep.read_labels(self.samples, samples=matrix.samples, encoding=encoding)
            table = labels.reset_index()
        else:
            table = _read_samples(self.samples, path, reading, roles, id_column)
            names = match_columns(table, roles)  # Validate before the slow read.
            if self.samples:
                matrix = self._read_layer(path, reading, table, self.annotation)
            else:
                id_column = table.columns[0]
                matrix = self._read_layer(path, reading, table[[id_column]], self.annotation)
                if not (is_gene := ~matrix.genes.isin(names)).all():
                    values = matrix.values[:, is_gene]
                    matrix = replace(matrix, values=values, genes=matrix.genes[is_gene])
        layers = {first: matrix} | {name: self._read_layer(p, reading, table) for name, p in others}
        table = select_rows(table, reading.where or [])
        return _match_layers(layers, table, id_column, self.tcga_patients)

    def _read_layer(
        self, path: Path, reading: ReadOptions, table: Any, annotations: list[str] | None = None
    ) -> "Matrix":
        from gpudep.io.expression import has_layers, read_h5ad_expression
        from gpudep.pathways.matrix import Matrix, read_matrix

        layer = self.layer if has_layers(path) else None
        if get_file_type(path) == ".h5ad":  # It stays sparse until its cells are aggregated.
            return Matrix(*read_h5ad_expression(path, layer))
        keywords: dict[str, Any] = {"genes": self.genes, "annotations": annotations, "layer": layer}
        frame = gpudep.read_expression(
            path, samples=table, **keywords, **reading.get_keywords(path)
        )
        return read_matrix(frame, str(path))


def _match_layers(
    layers: Layers, table: "pd.DataFrame", id_column: str | None, tcga_patients: bool
) -> tuple[Layers, "pd.DataFrame"]:
    import pandas as pd

    from gpudep.io.samples import match_samples

    row_indices = {
        name: pd.DataFrame({"row": range(len(layer.samples))}, layer.samples)
        for name, layer in layers.items()
    }
    matched, table = match_samples(
        row_indices, table, id_column=id_column, tcga_patients=tcga_patients
    )
    return {
        name: replace(layer.select_rows(matched[name]["row"].to_numpy()), samples=table.index)
        for name, layer in layers.items()
    }, table


def _read_samples(
    samples: Path | None,
    matrix: Path,
    reading: ReadOptions,
    roles: list[str],
    id_column: str | None,
) -> "pd.DataFrame":
    from gpudep.io.columns import find_column
    from gpudep.io.sample_tables import read_sample_table

    hint = f"If {matrix} does not hold the groups, name the table that does with --samples."
    path = samples or matrix
    table = read_sample_table(path, id_column=id_column, **reading.get_keywords(path))
    try:
        find_column(table, roles[0])
    except InputError as error:
        raise (error if samples else InputError(error.message, hint=hint)) from None
    return table
