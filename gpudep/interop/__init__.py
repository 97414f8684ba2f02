"""gpudep's categorical tests inside scikit-learn, causal-learn and pgmpy."""

from gpudep.interop.conditional import PgmpyTest, causal_learn_test
from gpudep.interop.selection import score_features

__all__ = ["PgmpyTest", "causal_learn_test", "score_features"]
