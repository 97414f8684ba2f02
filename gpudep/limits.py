"""Maximum input sizes. Larger input is rejected, so that no integer overflows."""

from typing import NamedTuple

from gpudep.errors import Hint, InputError, Message


class Limit(NamedTuple):
    maximum: int
    description: str
    hint: str

    def check(self, size: float) -> None:
        if size > self.maximum:
            raise InputError(
                f"{size:,.0f} "
                + self.description
                + f" are more than the limit of {self.maximum:,}.",
                hint=self.hint,
            )


ROWS = Limit(2 * 10**9, "observations in one test", "Test a subsample.")
RESAMPLES = Limit(
    10**13, "permutations", Hint("{method} estimates small p-values from far fewer.", method="auto")
)
GRAPH_SAMPLES = Limit(10**6, "samples in one graph", "Test a subsample.")
REGRESSION_SAMPLES = Limit(65_000, "samples with a numeric outcome", "Test a subsample.")
ADJUSTED_SAMPLES = Limit(20_000, "samples in a pathway screen with covariates", "Test a subsample.")
GROUPS = Limit(250, "groups", "Is this a column of identifiers? If not, merge small groups.")
PROBABILITIES = Limit(10**8, "probabilities in one network", "Use fewer parents or merge levels.")
SAMPLED_VALUES = Limit(2 * 10**9, "values in one sample", "Draw several smaller samples.")
CONDITIONING_SETS = Limit(
    10**6, "conditioning sets for one pair", Hint("Set or lower {max_order}.")
)
NETWORK_VARIABLES = Limit(20_000, "variables in one network", "Screen them first, or split them.")
DENSE_VALUES = Limit(5 * 10**9, "values in one matrix", "Save a subset of the cells or genes.")
EXCEL_ROWS = Limit(2**20 - 1, "rows in an Excel sheet", "Write CSV or Parquet.")
EXCEL_COLUMNS = Limit(2**14, "columns in an Excel sheet", "Write CSV or Parquet.")
PARENTS = Limit(
    26,
    "required parents of one node",
    Hint("Require fewer edges, or use {algorithm}.", algorithm="pc"),
)
ROW_LEVELS = Limit(10**9, "rows times levels of one column", "Leave out columns of identifiers.")
CELLS = Limit(10**18, "combinations of levels", "Leave out columns of identifiers.")
POOLED_CELLS = Limit(
    2_500,
    "cells in a pooled table",
    Message("Use independence_test", "Use --kind independence") + ", or merge levels.",
)
SHARED_CELLS = Limit(
    100_000, Hint("cells in a table with {fwer}", fwer=True), "Leave out identifiers."
)
SQUARE_COLUMNS = Limit(
    50_000,
    "columns in a square table",
    Message("Use screen_pairs with min_statistic.", "Replace --matrix with --min-statistic."),
)
KEPT_PAIRS = Limit(
    10**7, "pairs to keep", Hint("Filter with a higher {min_statistic} or a lower {max_pvalue}.")
)
SHARED_RESAMPLES = Limit(
    5 * 10**7, Hint("permutations with {fwer}", fwer=True), Hint("Use fewer, or omit {fwer}.")
)
CHECKPOINT_TESTS = Limit(10**8, "tests in one checkpoint", "Filter the tests, or split the study.")
SHIPPED_BYTES = Limit(2 * 10**9, "bytes to send to each worker", "Use a PLINK or Parquet file.")
GRAPH_EDGES = Limit(10**7, "edges in one graph", "Use a smaller k.")
PAIRED_GROUPS = Limit(
    40, "groups for a between-group statistic", Hint("Use {statistic}.", statistic="within")
)
COVARIATE_TERMS = Limit(
    500, "covariate terms", Hint("Move a covariate with many levels to {given}.")
)
KINSHIP_SAMPLES = Limit(
    20_000,
    "samples in a kinship matrix",
    Hint("Remove relatives, add principal components, and use {kinship}.", kinship="none"),
)
LINEAR_TESTS = Limit(
    2 * 10**8,
    "pairs of a feature and a target",
    Hint("Split the targets, or give {target_positions}."),
)
