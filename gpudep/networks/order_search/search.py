"""The stages of the search, for any score."""

import math
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from gpudep import limits
from gpudep.errors import InputError
from gpudep.networks.order_search.annealing import WorkLimits, anneal_order
from gpudep.networks.order_search.candidates import Candidates, compute_score_deltas
from gpudep.networks.order_search.families import CACHED, FAMILY, NO_NODE, Scorer
from gpudep.networks.order_search.moves import OrderState
from gpudep.networks.order_search.score import Score
from gpudep.networks.order_search.screening import Screen
from gpudep.networks.progress import report_progress

_ROUNDS = (1, 2, 4, 2)  # Of annealing, per node, in the first stages.
_COOLED_FRACTIONS = (0.1, 0.25, 0.55, 0.8)  # Of the work budget, by the end of those stages.
_NANOSECONDS_PER_NODE = 80_000_000  # The work budget. Only dense graphs reach it.
_MIN_BUDGET_NODES = 50
_BUDGET_ROWS = 3000  # More rows than this raise the budget in proportion.
_MAX_STAGES = 12
_TEMPERATURE = 4.0
_PAIRS_AT_EVEN_ODDS = math.e**2
_MIN_PENALTY = 3.0
_PARENT_COUNTS = np.arange(limits.PARENTS.maximum + 2.0)


class LearnedDag(NamedTuple):
    dag: np.ndarray  # [parent, child]
    evidence: np.ndarray  # The score, in nats, that deleting each edge would lose; else 0.


class Costs(NamedTuple):
    """The estimated nanoseconds to score a family, by its number of parents."""

    nanoseconds: np.ndarray
    scanned_rows: int  # That a score reads; 0 if it uses only sufficient statistics.

    @classmethod
    def of_correlations(cls) -> "Costs":
        return cls(40 + 2 * _PARENT_COUNTS**2 + _PARENT_COUNTS**3 / 6, 0)

    @classmethod
    def of_tables(cls, levels: np.ndarray, n: int) -> "Costs":
        """Counting reads the rows, and fitting main effects sweeps over the configurations."""
        typical_levels = np.exp(np.log(levels).mean())
        configurations = np.minimum(typical_levels**_PARENT_COUNTS, n)
        counting = n * np.minimum(configurations * typical_levels / 100, 2)
        return cls(500 + counting + 4 * configurations * (2 + _PARENT_COUNTS) ** 2, n)

    @classmethod
    def of_regressions(cls, numeric_fraction: float, n: int) -> "Costs":
        """A linear regression reads the rows at most twice, and a logistic one at every step."""
        return cls(500 + n * _PARENT_COUNTS * (2 + 20 * (1 - numeric_fraction)), n)


def compute_edge_penalty(size: int) -> float:
    """Return the prior log odds against an edge, which keep false edges rare at any `size`."""
    return max(math.log((math.comb(size, 2) + 1) / _PAIRS_AT_EVEN_ODDS), _MIN_PENALTY)


def search_orders(
    score: Score,
    allowed: np.ndarray,
    required: np.ndarray,
    free_parents: int,
    seed: int,
    costs: Costs | None = None,
    screen: Screen | None = None,
) -> LearnedDag:
    """Alternate between choosing candidate edges and annealing, until the skeleton converges.

    Beyond `free_parents`, a family may grow by one parent in each stage: large families are slow
    to score, and most come from a wrong order. A dense graph would take ever longer, so the
    stages share a work budget. The default `costs` are those of correlations.
    """
    size = len(allowed)
    rng = np.random.default_rng(seed)
    costs = costs or Costs.of_correlations()
    row_factor = max(1, costs.scanned_rows / _BUDGET_ROWS)
    budget = int(_NANOSECONDS_PER_NODE * max(size, _MIN_BUDGET_NODES) * row_factor)
    scorer = _build_scorer(score, costs, size, rng)
    state = _draw_initial_state(scorer, required, rng)
    allowed = allowed & ~np.eye(size, dtype=bool)
    candidates = Candidates(scorer, state.families, allowed, required, screen)
    dag = required
    for stage in range(_MAX_STAGES):
        if stage > 0:
            candidates.add_pairs(state.families, dag)
        max_parents = np.clip(dag.sum(axis=0) + 1, free_parents, limits.PARENTS.maximum)
        anneals = stage < len(_ROUNDS)
        rounds = _get_round_unit(size) * _ROUNDS[stage] if anneals else 0
        cooled = int(budget * _COOLED_FRACTIONS[stage]) if anneals else budget
        anneal_order(
            scorer,
            candidates.build_constraints(max_parents),
            state,
            np.linspace(_TEMPERATURE, 0, rounds),
            WorkLimits(int(scorer.work[0]), cooled, budget),
            int(rng.integers(2**63)),
            partial(report_progress, f"Searching orders, stage {stage + 1}"),
        )
        before, dag = dag, _to_adjacency_matrix(state)
        has_converged = np.array_equal(dag | dag.T, before | before.T)
        if stage + 1 >= len(_ROUNDS) and (has_converged or scorer.work[0] >= budget):
            break
    return LearnedDag(dag, np.where(dag, -compute_score_deltas(scorer, state.families, dag), 0.0))


def _get_round_unit(size: int) -> int:
    """Return one round per node, or more in a small network, whose rounds are cheap."""
    return max(size, 800 // max(size, 8))


def _build_scorer(score: Score, costs: Costs, size: int, rng: np.random.Generator) -> Scorer:
    keys = rng.integers(2**64, size=size + 1, dtype=np.uint64)
    keys[NO_NODE] = 0
    cache = np.zeros(min(2**22, 1024 << size.bit_length()), CACHED)
    scratch = np.empty(len(_PARENT_COUNTS), np.int32)  # One parent on trial, and one extra slot.
    nanoseconds, work = costs.nanoseconds.astype(np.int64), np.zeros(1, np.int64)
    return Scorer(score, compute_edge_penalty(size), keys, cache, scratch, nanoseconds, work)


def _draw_initial_state(
    scorer: Scorer, required: np.ndarray, rng: np.random.Generator
) -> OrderState:
    """Return a state with only the required edges, in a random order that respects them."""
    size = len(required)
    families = np.zeros(size, FAMILY)
    families["child"], families["count"] = np.arange(size), required.sum(axis=0)
    limits.PARENTS.check(families["count"].max())
    families["key"] = rng.integers(2**64, size=size, dtype=np.uint64)
    sorter = TopologicalSorter(dict.fromkeys(rng.permutation(size).tolist(), ()))
    for child in np.flatnonzero(families["count"]).tolist():
        parents = np.flatnonzero(required[:, child])
        families["parents"][child, : len(parents)] = parents
        families["key"][child] ^= np.bitwise_xor.reduce(scorer.keys[parents])
        sorter.add(child, *parents.tolist())
    try:
        order = np.array(list(sorter.static_order()))
    except CycleError:
        raise InputError("The required edges form a cycle. Remove one of them.") from None
    return OrderState(order, np.argsort(order), families)


def _to_adjacency_matrix(state: OrderState) -> np.ndarray:
    families = state.families
    children, slots = np.nonzero(np.arange(limits.PARENTS.maximum) < families["count"][:, None])
    dag = np.zeros((len(families), len(families)), bool)
    dag[families["parents"][children, slots], children] = True
    return dag
