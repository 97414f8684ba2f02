"""The distribution of one node given its parents, and how it is fitted.

Every distribution has `levels`, `parents`, `n_parameters`, `compute_log_probabilities` and
`draw_values`. A regression also has `compute_probabilities`, which expands it into a table.
"""

from gpudep.networks.distributions.logistic import LogisticRegression
from gpudep.networks.distributions.numeric import NumericRegression
from gpudep.networks.distributions.table import ConditionalTable

type Distribution = ConditionalTable | LogisticRegression | NumericRegression

__all__ = ["ConditionalTable", "Distribution", "LogisticRegression", "NumericRegression"]
