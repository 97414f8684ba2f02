"""The table of edge-count statistics. The command reads it, so it imports no numerical library."""

from typing import Literal, NamedTuple

# The edge counts within groups, between groups or both, or each group's sum of degrees.
Terms = Literal["within", "between", "all", "degrees"]


class EdgeStatistic(NamedTuple):
    """The sum of power(weights @ (terms - null means)) over independently weighted blocks."""

    blocks: tuple[Terms, ...]
    weights: Literal["unit", "standardized", "whitened", "group_size", "degree_variance"]
    power: Literal["SIGNED", "ABSOLUTE", "SQUARED"]
    has_chi2_limit: bool = False  # for each block


EDGE_STATISTICS = {
    "within": EdgeStatistic(("within",), "whitened", "SQUARED", has_chi2_limit=True),
    "between": EdgeStatistic(("between",), "whitened", "SQUARED", has_chi2_limit=True),
    "all": EdgeStatistic(("all",), "whitened", "SQUARED", has_chi2_limit=True),
    "sum": EdgeStatistic(("within", "between"), "whitened", "SQUARED", has_chi2_limit=True),
    "abs": EdgeStatistic(("within",), "unit", "ABSOLUTE"),
    "abs_z": EdgeStatistic(("within",), "standardized", "ABSOLUTE"),
    "squared": EdgeStatistic(("within",), "unit", "SQUARED"),
    "edges": EdgeStatistic(("within",), "group_size", "SIGNED"),
    "spread": EdgeStatistic(("degrees",), "degree_variance", "SQUARED"),
}
OMNIBUS = ("edges", "spread", "mean")  # "mean" is computed from the values, not from the graph.
# "direction" is "mean" for one variable, the sum of the set's variables.
SCREEN_COMPONENTS = (*OMNIBUS, "direction")
STATISTICS = ("omnibus", *(name for name in EDGE_STATISTICS if name not in OMNIBUS))
