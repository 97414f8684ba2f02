"""The options of `gpudep screen` that make it a linear screen, and its summary."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.cli.messages import log
from gpudep.cli.options import option
from gpudep.cli.reading import FeatureOptions
from gpudep.errors import InputError, format_examples

if TYPE_CHECKING:
    import pandas as pd

_PANEL = "Linear screens"
_KINSHIP_KEYWORDS = (None, "auto", "none")
_MAX_LISTED_TARGETS = 5


@dataclass(frozen=True)
class LinearOptions:
    covariate: Annotated[
        list[str] | None,
        option("Adjust for these by regression: a,b or PC*. Repeatable.", "COLUMN", _PANEL),
    ] = None
    kinship: Annotated[
        str | None,
        option("auto, none or a square matrix. Default: auto for relatives.", "FILE", _PANEL),
    ] = None
    sets: Annotated[
        Path | None, option("Test each of these sets of features: a GMT file.", "FILE", _PANEL)
    ] = None
    target_positions: Annotated[
        Path | None,
        option("Test each target in its window: name, chromosome, position.", "FILE", _PANEL),
    ] = None
    window: Annotated[int, option("Base pairs on each side of a target.", "N", _PANEL, min=0)] = (
        1_000_000
    )

    @property
    def kinship_path(self) -> Path | None:
        return None if self.kinship in _KINSHIP_KEYWORDS else Path(str(self.kinship))

    @property
    def paths(self) -> list[Path | None]:
        return [self.kinship_path, self.sets, self.target_positions]

    @property
    def implies_linear(self) -> bool:
        return any([self.covariate, self.kinship == "auto", *self.paths])

    def read_keywords(self, source: FeatureOptions, samples: "pd.Index") -> dict[str, Any]:
        """Return the keywords of `screen_features` that these options' files hold."""
        keywords: dict[str, Any] = {"kinship": self.kinship, "window": self.window}
        if self.kinship_path:
            keywords["kinship"] = _read_kinship(self.kinship_path, source, samples)
        if self.sets:
            keywords["sets"] = gpudep.read_gene_sets(self.sets)
        if self.target_positions:
            keywords["target_positions"] = _read_labeled_table(self.target_positions)
        return keywords


def _read_labeled_table(path: Path) -> "pd.DataFrame":
    """Read a table whose first column names its rows."""
    import pandas as pd

    table = gpudep.read_table(path)
    if isinstance(table.index, pd.RangeIndex):
        table = table.set_index(table.columns[0])
    return table.rename(index=str)


def _read_kinship(path: Path, source: FeatureOptions, samples: "pd.Index") -> Any:
    """A matrix without names has the samples in the order of the data file."""
    import numpy as np
    import pandas as pd

    from gpudep.io.genotypes import is_genotype_path

    try:
        matrix = np.loadtxt(path, delimiter="," if ".csv" in path.suffixes else None, ndmin=2)
    except OSError as error:
        raise InputError(
            f"must be auto, none or a file, but {path} cannot be read.", parameter="kinship"
        ) from error
    except ValueError:
        return _read_labeled_table(path)
    if len(matrix) != len(samples) and is_genotype_path(source.data):
        samples = gpudep.read_genotypes(source.data).index
    if matrix.shape != (len(samples), len(samples)):
        raise InputError(
            f"{path} has {len(matrix):,} rows and {matrix.shape[1]:,} columns, but the data has "
            f"{len(samples):,} samples. Give a square matrix, or name its rows and columns."
        )
    return pd.DataFrame(matrix, samples, samples)


def log_linear_findings(result: "pd.DataFrame") -> None:
    attrs = result.attrs
    for name, level in list(attrs["case_levels"].items())[:_MAX_LISTED_TARGETS]:
        log.info(f"For {name!r}, beta is the log odds ratio of {level!r}.")
    if attrs["n_targets"] > 1 and "target" in result:
        test_counts = result.groupby("target", observed=True)["pvalue"].count()
        if len(untested := test_counts.index[test_counts == 0]):
            log.info(f"No feature could be tested against {format_examples(untested)}.")
    if (inflation := attrs.get("inflation", 0)) > 0:
        log.info(f"The genomic inflation is {inflation:.3f}.")
