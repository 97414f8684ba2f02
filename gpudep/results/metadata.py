"""What a result table says about itself in `attrs`."""

from enum import StrEnum


class ResultKind(StrEnum):
    """The values of ``attrs["kind"]``."""

    FEATURES = "features"
    PAIRS = "pairs"
    PATHWAYS = "pathways"
    PAIRWISE = "pairwise"
