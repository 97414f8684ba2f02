"""The registry of categorical measures. It imports neither Numba nor pandas."""

from typing import NamedTuple

from gpudep.backends.types import Formula, Kind, Pooling
from gpudep.errors import check_choice


class MeasureDefinition(NamedTuple):
    display_name: str
    kind: Kind  # of the cell term
    normalize: bool = False  # Divide by the distance standard deviations; distance kinds only.
    root: bool = False
    pooling: Pooling = Pooling.MEAN  # over strata, for combine="mean"
    chi2_scale: int | None = None  # Times the discrepancy, it has a χ² limit, and so a `df`.
    unbiased: str | None = None  # the U-centered counterpart, which gives asymptotic p-values
    upper_bound: float | None = None


DEFINITIONS = {
    "dcor": MeasureDefinition(
        "distance correlation", Kind.SQUARES, True, True, unbiased="u_dcor_sqr", upper_bound=1.0
    ),
    "dcov": MeasureDefinition(
        "distance covariance", Kind.SQUARES, root=True, unbiased="u_dcov_sqr", upper_bound=0.5
    ),
    "u_dcor_sqr": MeasureDefinition(
        "bias-corrected squared distance correlation", Kind.U_SQUARES, normalize=True
    ),
    "u_dcov_sqr": MeasureDefinition("unbiased squared distance covariance", Kind.U_SQUARES),
    "chi2": MeasureDefinition("Pearson's χ²", Kind.PEARSON, pooling=Pooling.SUM, chi2_scale=1),
    "mi": MeasureDefinition("mutual information", Kind.ENTROPY, chi2_scale=2),
}
MEASURES = tuple(DEFINITIONS)
COMBINATIONS = ("mean", "max", "max_z")


class Measure(NamedTuple):
    """A measure and the rule that combines it over strata."""

    name: str
    combine: str

    @classmethod
    def from_name(cls, name: str, combine: str = "mean") -> "Measure":
        check_choice("measure", name, MEASURES)
        check_choice("combine", combine, COMBINATIONS)
        return cls(name, combine)

    @property
    def definition(self) -> MeasureDefinition:
        return DEFINITIONS[self.name]

    @property
    def formula(self) -> Formula:
        """For "max_z" it lacks the weights, which come from each stratum's null moments."""
        definition = self.definition
        if self.combine == "max_z":
            return Formula(int(definition.kind), False, False, int(Pooling.MAX))
        pooling = definition.pooling if self.combine == "mean" else Pooling.MAX
        return Formula(int(definition.kind), definition.normalize, definition.root, int(pooling))

    @property
    def options(self) -> dict[str, str]:
        return {"measure": self.name, "combine": self.combine}
