"""The outputs of gpudep pathways that need the expression values as well as the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.cli.options import OUTPUT, option
from gpudep.cli.output import ReportOptions

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MAX_REPORT_HEAT_MAPS = 3


@dataclass(frozen=True)
class PathwayOutputOptions(ReportOptions):
    scores: Annotated[
        Path | None, option("Save a score for each sample and set.", "FILE", OUTPUT)
    ] = None


@dataclass(frozen=True)
class ScreenData:
    layers: Any
    outcome: "pd.Series"
    gene_sets: dict[str, list[str]]
    design: dict[str, Any]  # keywords of screen_pathways
    scale: str

    def compute_scores(self) -> "pd.DataFrame":
        scores = gpudep.score_pathways(self.layers, self.gene_sets, scale=self.scale)
        return scores.rename_axis(index=scores.index.name or "sample")

    def draw_heat_map(self, name: str) -> "Figure":
        genes = self.gene_sets[name]
        return gpudep.plot.draw_leading_genes(
            self.layers, self.outcome, genes, title=name, scale=self.scale, **self.design
        )

    def draw_report_figures(self, result: "pd.DataFrame") -> Iterator[tuple["Figure", str]]:
        """Yield heat maps of the first representatives, with their captions."""
        for name in result.index[result["is_representative"]][:_MAX_REPORT_HEAT_MAPS]:
            caption = (
                f"The genes that carry the signal of {name}, with the signs of their effects. "
                "They were selected on these samples, which exaggerates the pattern."
            )
            yield self.draw_heat_map(name), caption
