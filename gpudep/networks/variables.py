"""A table prepared for a search: its evidence, its score, and its uninformative columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpudep.backends.selection import Choice
from gpudep.categorical.measures import Measure
from gpudep.errors import Hint, InputError, format_examples
from gpudep.inputs.labels import (
    is_identifier_like,
    make_missing_error,
)
from gpudep.networks.correlation import (
    SINGULAR,
    compute_correlations,
    compute_scores,
    find_collinear_variables,
)
from gpudep.networks.evidence.categorical import CategoricalEvidence
from gpudep.networks.evidence.gaussian import GaussianEvidence
from gpudep.networks.evidence.interface import Evidence
from gpudep.networks.evidence.mixed import MixedEvidence
from gpudep.networks.kinds import Kind, to_numbers
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.label_codes import encode_table
from gpudep.networks.options import ADAPTIVE, SearchOptions
from gpudep.networks.order_search import (
    LearnedDag,
    compute_edge_costs,
    find_copies,
    learn_adaptive_dag,
    learn_categorical_dag,
    learn_gaussian_dag,
)
from gpudep.networks.table import to_float_rows
from gpudep.networks.transforms import (
    IDENTITY,
    NORMAL_SCORES,
    choose_initial_transforms,
    transform_values,
)

_IMPUTATION_NOTE = "The search scores a copy in which they are drawn from the network so far."


class SearchVariables(ABC):
    """The columns of a table. Constants, identifiers and copies are excluded from the search."""

    names: pd.Index
    evidence: Evidence
    missing_counts: np.ndarray  # missing values in each variable
    constant: np.ndarray
    identifier: np.ndarray
    copies: dict[int, int]  # Each maps to the first variable that holds the same information.
    encodings: list[str]  # The kind of each variable, or if numeric its transform.

    @abstractmethod
    def run_order_search(self, kept: np.ndarray, knowledge: Knowledge, seed: int) -> LearnedDag: ...

    @abstractmethod
    def describe_missing_handling(self) -> str:
        """Return a sentence on how the order search handles missing values."""

    def find_informative(self) -> np.ndarray:
        informative = ~(self.constant | self.identifier)
        informative[list(self.copies)] = False
        return informative

    def iter_notes(self, options: SearchOptions) -> Iterator[str]:
        if self.constant.any():
            yield f"Omitted as constant: {format_examples(self.names[self.constant], 10)}."
        if self.copies:
            names = self.names
            pairs = [f"{names[copy]} = {names[first]}" for copy, first in self.copies.items()]
            yield (
                f"Columns that cannot be told apart: {format_examples(pairs, 10)}. Each copy is "
                "joined only to its original, which takes the edges of both."
            )
        if self.missing_counts.any():
            by_score = options.algorithm == "order-search"
            treatment = (
                self.describe_missing_handling()
                if by_score
                else "Each test uses its complete rows."
            )
            where = format_examples(self.names[self.missing_counts > 0])
            yield f"{self.missing_counts.sum():,} values are missing, in {where}. {treatment}"


def prepare_variables(
    table: pd.DataFrame, options: SearchOptions, seed: int, choice: Choice
) -> SearchVariables:
    if options.is_categorical:
        return _Categorical(table, options, seed, choice)
    return _Adaptive(table, options) if options.measure == ADAPTIVE else _Continuous(table, options)


class _Categorical(SearchVariables):
    def __init__(
        self, table: pd.DataFrame, options: SearchOptions, seed: int, choice: Choice
    ) -> None:
        self.names = table.columns
        self.encodings = [Kind.NOMINAL.value] * len(self.names)
        self.codes = codes = encode_table(table, options.missing)
        self._backend = choice.backend
        self.values = codes.values[:, : codes.n]
        self.missing_counts = np.count_nonzero(self.values < 0, axis=1)
        self.constant = codes.levels < 2
        self.identifier = is_identifier_like(codes.levels, codes.n - self.missing_counts)
        copies = find_copies(self.values).items()
        self.copies = {copy: first for copy, first in copies if not self.identifier[copy]}
        self.evidence = CategoricalEvidence(
            codes, Measure.from_name(options.measure), options.criterion, options.plan, seed, choice
        )

    def run_order_search(self, kept: np.ndarray, knowledge: Knowledge, seed: int) -> LearnedDag:
        return learn_categorical_dag(
            self.values[kept],
            self.codes.levels[kept],
            allowed=knowledge.allowed,
            required=knowledge.required,
            seed=seed,
            backend=self._backend,
        )

    def describe_missing_handling(self) -> str:
        return _IMPUTATION_NOTE


class _Numbers(SearchVariables):
    """Variables that are stored as rows of floats."""

    def __init__(self, names: pd.Index, values: np.ndarray, options: SearchOptions) -> None:
        self.names = names
        if len(infinite := self.names[np.isinf(values).any(axis=1)]):
            raise InputError(
                f"Infinite values in {format_examples(infinite)}. Mark them as missing."
            )
        self.is_missing = np.isnan(values)
        self.missing_counts = np.count_nonzero(self.is_missing, axis=1)
        if options.missing == "raise" and self.missing_counts.any():
            first = self.missing_counts.astype(bool).argmax()
            raise make_missing_error(
                f"Column {str(self.names[first])!r}", self.missing_counts[first]
            )
        self.constant = ~(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
        self.identifier = np.zeros(len(values), bool)

    def iter_notes(self, options: SearchOptions) -> Iterator[str]:
        yield from super().iter_notes(options)
        if not isinstance(self.evidence, GaussianEvidence) or options.algorithm == "chow-liu":
            return
        complete = np.flatnonzero(self.find_informative() & (self.missing_counts == 0))
        # With more columns than rows, all are collinear and only small sets are tested.
        if len(complete) < self.evidence.scores.shape[1]:
            collinear = find_collinear_variables(self.evidence.matrix[np.ix_(complete, complete)])
            if len(collinear):
                yield (
                    "The correlation matrix is singular or indefinite, because of "
                    f"{format_examples(self.names[complete[collinear]], 10)}. A test that this "
                    "leaves undefined removes no edge. Consider dropping one of them."
                )

    def _find_copies(self, scored: np.ndarray, measure: str) -> dict[int, int]:
        """Map copies to originals: perfectly correlated variables with equal missing rows."""
        is_missing = self.is_missing
        matrix = compute_correlations(scored, measure, ~is_missing if is_missing.any() else None)
        copies: dict[int, int] = {}
        for first, copy in np.argwhere(abs(matrix) > 1 - SINGULAR).tolist():
            varies = not (self.constant[first] or self.constant[copy])
            if (
                first < copy
                and varies
                and first not in copies
                and (is_missing[first] == is_missing[copy]).all()
            ):
                copies.setdefault(copy, first)
        return copies


class _Continuous(_Numbers):
    """Numeric variables under the one transform that a correlation measure defines."""

    evidence: GaussianEvidence

    def __init__(self, table: pd.DataFrame, options: SearchOptions) -> None:
        values = to_float_rows(table)
        super().__init__(table.columns, values, options)
        encoding = {"pearson": IDENTITY, "spearman": "ranks"}.get(options.measure, NORMAL_SCORES)
        self.encodings = [encoding] * len(values)
        scored = compute_scores(values, options.measure)
        self.evidence = GaussianEvidence(scored, options.measure, options.criterion)
        self.copies = self._find_copies(scored, options.measure)

    def run_order_search(self, kept: np.ndarray, knowledge: Knowledge, seed: int) -> LearnedDag:
        matrix = self.evidence.matrix[np.ix_(kept, kept)]
        scored = self.evidence.scores[kept]
        if self.missing_counts[kept].any():
            scored = scored[:, self._find_complete_rows()]
            if scored.shape[1] < 4:
                raise InputError(
                    "The order search needs at least 4 complete rows.",
                    hint=Hint("Use {algorithm}.", algorithm="pc"),
                )
            matrix = np.nan_to_num(compute_correlations(scored, self.evidence.measure))
            np.fill_diagonal(matrix, 1)
        return learn_gaussian_dag(
            matrix,
            scored.shape[1],
            compute_edge_costs(
                self.evidence.tail_weights[kept], np.ones(len(kept)), scored.shape[1]
            ),
            allowed=knowledge.allowed,
            required=knowledge.required,
            seed=seed,
        )

    def describe_missing_handling(self) -> str:
        return f"The search uses the {self._find_complete_rows().sum():,} complete rows."

    def _find_complete_rows(self) -> np.ndarray:
        return ~self.is_missing[self.find_informative()].any(axis=0)


class _Adaptive(_Numbers):
    """Variables of any kind. The order search chooses the transforms of the numeric ones."""

    def __init__(self, table: pd.DataFrame, options: SearchOptions) -> None:
        self._options = options
        self._values = values = np.empty(table.shape[::-1])
        level_counts = np.zeros(len(values), int)  # Of the nominal variables.
        is_nominal = np.array([kind == Kind.NOMINAL for kind in options.kinds])
        for index in np.flatnonzero(~is_nominal):
            values[index] = to_numbers(table.iloc[:, index])
        if is_nominal.any():
            codes = encode_table(table.iloc[:, is_nominal], "omit")
            values[is_nominal] = np.where(codes.values < 0, np.nan, codes.values)[:, : codes.n]
            level_counts[is_nominal] = codes.levels
        super().__init__(table.columns, values, options)
        self.identifier = is_identifier_like(level_counts, len(table) - self.missing_counts)
        # Relabelled copies have equal codes, which are perfectly correlated too.
        copies = self._find_copies(compute_scores(values, NORMAL_SCORES), NORMAL_SCORES).items()
        self.copies = {
            copy: first for copy, first in copies if not self.identifier[[copy, first]].any()
        }
        self._transforms = choose_initial_transforms(values, options.kinds)
        self._build_evidence()

    def run_order_search(self, kept: np.ndarray, knowledge: Knowledge, seed: int) -> LearnedDag:
        learned, transforms = learn_adaptive_dag(
            self._values[kept],
            [self._options.kinds[variable] for variable in kept],
            allowed=knowledge.allowed,
            required=knowledge.required,
            seed=seed,
        )
        self._transforms |= {int(kept[index]): name for index, name in transforms.items()}
        self._build_evidence()
        return learned

    def describe_missing_handling(self) -> str:
        return _IMPUTATION_NOTE

    def _build_evidence(self) -> None:
        """Set `evidence` and `encodings` by the current transforms."""
        kinds = self._options.kinds
        criterion = self._options.criterion
        self.encodings = [self._transforms.get(v, kind.value) for v, kind in enumerate(kinds)]
        scores = transform_values(self._values, self._transforms)
        if all(kinds[v] == Kind.NUMERIC for v in np.flatnonzero(~self.constant)):
            self.evidence = GaussianEvidence(scores, "pearson", criterion)
        else:
            self.evidence = MixedEvidence(scores, kinds, criterion)
