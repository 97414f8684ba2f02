"""Simulated annealing over orders, in steps that can be paused.

A round perturbs the order by moving the nodes of a short random walk before, or after, all their
neighbours. It reinserts nodes whose families changed until none improves, then accepts or reverts.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpudep.networks.order_search.families import (
    FAMILY,
    NO_NODE,
    TIE,
    Constraints,
    Problem,
    Scorer,
    has_parent,
    refit_family,
)
from gpudep.networks.order_search.interruptible import run_interruptibly
from gpudep.networks.order_search.moves import OrderState, find_best_position
from gpudep.networks.order_search.score import get_score_pointer
from gpudep.runtime.jit import borrowing_kernel, helper, inline
from gpudep.runtime.random_stream import draw_below, draw_uniform

_MAX_PERTURBATIONS: Any = np.int64(6)

_PROGRESS = np.dtype(
    [
        ("random", np.uint64),
        ("refitted", np.int64),  # Nodes that have seen their new candidates.
        ("round", np.int64),
        ("perturbations", np.int64),  # Left in this round.
        ("walker", np.int64),  # The node to perturb next.
        ("queue_size", np.int64),  # Nodes to reinsert.
        ("delta", np.float64),  # Of this round.
    ]
)


class WorkLimits(NamedTuple):
    """Values of `Scorer.work`. Cooling is at least as fast as the way from `start` to `cooled`."""

    start: int
    cooled: int
    stop: int  # Past this no node moves, even in the first round.


class AnnealingRun(NamedTuple):
    limits: WorkLimits
    temperatures: np.ndarray  # Of each round.
    progress: np.ndarray
    queue: np.ndarray
    is_queued: np.ndarray
    proposed: np.ndarray
    saved: OrderState  # From before this round.


def anneal_order(
    scorer: Scorer,
    constraints: Constraints,
    state: OrderState,
    temperatures: np.ndarray,
    limits: WorkLimits,
    random: int,
    report_fraction: Callable[[float], None],
) -> None:
    """Improve `state`, with one round at each temperature that `limits` leaves time for."""
    score_function = get_score_pointer(scorer.score)
    run = _start_run(state, temperatures, limits, random)

    def run_steps(step_count: int) -> bool:
        report_fraction(run.progress["round"][0] / len(run.temperatures))
        return _run_steps(score_function, scorer, constraints, state, run, step_count)

    run_interruptibly(run_steps)


def _start_run(
    state: OrderState, temperatures: np.ndarray, limits: WorkLimits, random: int
) -> AnnealingRun:
    """Return a run whose first round has no perturbation, queues every node and is accepted."""
    size = len(state.order)
    progress = np.zeros(1, _PROGRESS)
    progress["random"], progress["queue_size"] = random, size
    return AnnealingRun(
        limits,
        np.append(math.inf, temperatures),
        progress,
        queue=np.arange(size),
        is_queued=np.ones(size, bool),
        proposed=np.empty(size + 1, FAMILY),
        saved=OrderState(*map(np.empty_like, state)),
    )


@borrowing_kernel
def _run_steps(
    score_function: Any,
    scorer: Scorer,
    constraints: Constraints,
    state: OrderState,
    run: AnnealingRun,
    steps: int,
) -> bool:
    """Run up to `steps` steps. Return whether the run is complete."""
    problem, progress, size = (
        Problem(score_function, scorer, constraints),
        run.progress[0],
        len(state.order),
    )
    for _ in range(steps):
        if progress.refitted < size:
            node = progress.refitted
            refit_family(
                problem, state.families[node], NO_NODE, state.position, state.position[node]
            )
            progress.refitted += 1
        elif (progress.perturbations or progress.queue_size) and scorer.work[0] < run.limits.stop:
            forced = progress.perturbations > 0
            if forced:
                node, target = _draw_perturbation(state, progress)
            else:
                node, target = _pop_random_node(run, progress), _draw_below(progress, size)
            destination, delta = find_best_position(
                problem, state, run.proposed, node, target, forced
            )
            _apply_move(constraints, state, run, node, destination, forced or delta > TIE)
            progress.delta += delta
        else:
            _finish_round(state, run, progress)
            start, cooled, _ = run.limits
            elapsed = (scorer.work[0] - start) / max(cooled - start, 1)
            progress.round = max(progress.round, int(min(elapsed, 1.0) * len(run.temperatures)))
            if progress.round == len(run.temperatures) or scorer.work[0] >= run.limits.stop:
                return True
    return False


@inline
def _draw_below(progress: Any, bound: int) -> Any:
    progress.random, value = draw_below(progress.random, bound)
    return np.int64(value)


@inline
def _draw_perturbation(state: OrderState, progress: Any) -> tuple[int, int]:
    """Return the walk's node and the position of its first or last neighbour. Advance the walk."""
    families = state.families
    position = state.position
    node = progress.walker
    first = last = position[node]
    neighbours = 0
    for other in range(len(families)):
        if has_parent(families[node], other) or has_parent(families[other], node):
            first, last = min(first, position[other]), max(last, position[other])
            neighbours += 1
            if _draw_below(progress, neighbours) == 0:
                progress.walker = other
    progress.perturbations -= 1
    if neighbours == 0:
        return node, _draw_below(progress, len(families))
    return node, first if position[progress.walker] < position[node] else last


@inline
def _pop_random_node(run: AnnealingRun, progress: Any) -> int:
    slot = _draw_below(progress, progress.queue_size)
    progress.queue_size -= 1
    node, run.queue[slot] = run.queue[slot], run.queue[progress.queue_size]
    run.is_queued[node] = False
    return node


@helper
def _apply_move(
    constraints: Constraints,
    state: OrderState,
    run: AnnealingRun,
    node: int,
    destination: int,
    requeue: bool,
) -> None:
    """Apply a move. A tie queues no nodes, since ties could otherwise cycle forever."""
    order, position, families = state
    step = 1 if destination > position[node] else -1
    for index in range(position[node], destination + step, step):
        other = order[index] = node if index == destination else order[index + step]
        position[other] = index
        if other == node or constraints.links[node, other]:
            if requeue and families[other].key != run.proposed[other].key:
                _enqueue_family(run, families[other])
                _enqueue_family(run, run.proposed[other])
            families[other] = run.proposed[other]


@helper
def _enqueue_family(run: AnnealingRun, family: Any) -> None:
    progress = run.progress[0]
    for slot in range(family.count + 1):
        node = family.parents[slot] if slot < family.count else family.child
        if not run.is_queued[node]:
            run.is_queued[node] = True
            run.queue[progress.queue_size] = node
            progress.queue_size += 1


@inline
def _finish_round(state: OrderState, run: AnnealingRun, progress: Any) -> None:
    progress.random, uniform = draw_uniform(progress.random)
    accepted = progress.delta > run.temperatures[progress.round] * math.log(uniform) - TIE
    source, copy = (state, run.saved) if accepted else (run.saved, state)
    for node in range(len(state.order)):
        copy.order[node] = source.order[node]
        copy.position[node] = source.position[node]
        copy.families[node] = source.families[node]
    progress.round += 1
    progress.delta = 0.0
    progress.perturbations = 1 + _draw_below(progress, _MAX_PERTURBATIONS)
    progress.walker = _draw_below(progress, len(state.order))
