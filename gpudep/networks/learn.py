"""Learning a network from a table."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.backends.selection import CPU, Choice, select_backend
from gpudep.errors import DataWarning, Hint, check_count, format_count, format_examples, log
from gpudep.networks.bootstrap import EdgeFrequencies, learn_replicates
from gpudep.networks.evidence.interface import (
    NONE,
    Criterion,
    SubsetEvidence,
    list_members,
    list_pairs,
    stack_tests,
)
from gpudep.networks.knowledge import Arcs, Knowledge, Tiers
from gpudep.networks.network import Network, PairEvidence
from gpudep.networks.options import ADAPTIVE, SEARCHES, SearchOptions
from gpudep.networks.orientation import PartialDag, build_cpdag
from gpudep.networks.progress import track_search
from gpudep.networks.searches.skeleton import SearchResult
from gpudep.networks.table import as_table, sort_columns
from gpudep.networks.variables import SearchVariables, prepare_variables
from gpudep.runtime.seeds import Rng, resolve_seed

# For the choice of a backend. A matrix of all pairs costs a hundredth of as many single tests.
_TESTS_PER_PAIR = {"chow-liu": 0.01, "order-search": 0.1}


def learn_network(
    data: Any,
    *,
    algorithm: str = "auto",
    measure: str | None = None,
    method: str = "asymptotic",
    alpha: float | None = None,
    threshold: float | None = None,
    max_order: int | None = None,
    required: Arcs | None = None,
    forbidden: Arcs | None = None,
    tiers: Tiers | None = None,
    bootstrap: int = 0,
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = 0,
    backend: str | None = None,
    client: Any = None,
) -> Network:
    """Learn which variables depend directly on each other, and where possible in which direction.

    Parameters
    ----------
    data
        A table of nominal, ordinal and numeric columns in any mix. Decimals, and integers with
        over ten values, are numeric, and ordered Categoricals are ordinal. `Network.encodings`
        reports how each column was used.
    algorithm
        "order-search", which maximises a score, or a search by tests: "pc", "grow-shrink", "sgs",
        "cheng-bell-liu", "borgelt", "chow-liu", "rank-pc" or "copula-grow-shrink". "auto" is the
        order search, unless options for tests are given.
    measure
        For categories, any measure of `dependence`: by default "chi2", "mi" for Chow-Liu, and
        "dcor" with a threshold. For numeric data "normal-scores", "spearman" or "pearson".
        "adaptive" takes each column by its kind, and lets the order search choose the transform
        of each numeric one; it is the default there, and for mixed tables with decimals.
    method, n_resamples
        How a categorical test gets its p-value, as in `independence_test`. The default draws
        nothing. The others draw at most 999 permutations, or 20 / `alpha` if that is more.
    alpha
        A test with a larger p-value separates its pair. The default is 0.05; Chow-Liu drops no
        edge unless `alpha` or `threshold` is given.
    threshold
        Instead of a test: a measure below this separates the pair. χ² is divided by n.
    max_order
        The maximum size of a conditioning set.
    required, forbidden
        (source, target) pairs. To keep two variables apart, forbid both directions.
    tiers
        Lists of names, earliest first. No arc points to an earlier tier.
    bootstrap
        Learn again from this many resamples of the rows, and report how often each edge appears.
    missing
        "omit" uses, for each test, the rows that are complete for it. "level" makes missing values
        a category, and "raise" rejects them.
    rng
        The seed of the order search, the permutations and the bootstrap.
    backend
        Where categorical tests run. That includes the tests by which the order search screens its
        candidates. Correlations always use the CPU, and `Network.backend` then reports "cpu".
    client
        A ``distributed.Client``, whose workers learn the bootstrap replicates.

    Examples
    --------
    >>> rain, hose = np.random.default_rng(0).random((2, 500)) < 0.4
    >>> network = learn_network({"rain": rain, "hose": hose, "wet": rain | hose})
    >>> network.edges[["source", "target", "directed"]]
      source target  directed
    0   hose    wet      True
    1   rain    wet      True
    """
    table = sort_columns(as_table(data))
    criterion = Criterion(alpha, threshold, max_order)
    options = SearchOptions.from_arguments(
        table, algorithm, measure, method, criterion, n_resamples, missing
    )
    names = table.columns.tolist()
    seed = resolve_seed(rng)
    bootstrap = check_count("bootstrap", bootstrap, minimum=0)
    if client is not None and not bootstrap:
        log.info(Hint("The Dask workers stay idle: they learn the replicates of {bootstrap}."))
    knowledge = Knowledge.from_names(names, required, forbidden, tiers)
    choice = _choose_backend(backend, table, options)
    variables = prepare_variables(table, options, seed, choice)
    notes = _report_notes(variables, options)

    with track_search():
        learned = _learn_graph(variables, options, knowledge, seed)
    notes += _report_truncation(learned.truncated_count)
    endpoints = learned.graph.list_edges()
    edges, separated = _tabulate_evidence(learned, endpoints, variables, names)
    frequencies = None
    if bootstrap:
        learn = partial(_learn_resample, options, knowledge, seed, backend, variables.identifier)
        edge_frequencies = EdgeFrequencies(learn_replicates(learn, table, bootstrap, seed, client))
        edges = edges.assign(**edge_frequencies.compute_fractions([edge[:2] for edge in endpoints]))
        frequencies = edge_frequencies.to_frame(names)
    return Network(
        nodes=names,
        edges=edges,
        algorithm=options.algorithm,
        measure=options.measure,
        method=options.plan.method,
        alpha=options.criterion.alpha,
        threshold=options.criterion.threshold,
        seed=seed,
        backend=choice.backend.name,
        notes=notes,
        encodings=dict(zip(names, variables.encodings, strict=True)),
        frequencies=frequencies,
        _separated=separated,
    )


class _Learned(NamedTuple):
    graph: PartialDag
    tests: np.ndarray
    truncated_count: int
    scores: dict[tuple[int, int], float] | None = None  # Score delta by sorted endpoints


def _choose_backend(name: str | None, table: pd.DataFrame, options: SearchOptions) -> Choice:
    if not options.is_categorical:
        select_backend(name, 0)  # An explicitly requested GPU must still be usable.
        return Choice(CPU, "this search has no GPU implementation")
    tests = table.shape[1] ** 2 * _TESTS_PER_PAIR.get(options.algorithm, 3)
    return select_backend(name, tests * (0.3 * len(table) + 50 * options.plan.n_resamples))


def _report_notes(variables: SearchVariables, options: SearchOptions) -> tuple[str, ...]:
    notes = list(variables.iter_notes(options))
    for note in notes:
        log.info(note)
    if variables.identifier.any():
        hint = Hint(" If these are measurements, bin them or choose {measure}.", measure=ADAPTIVE)
        notes.append(
            "Left out of the search, since nearly every row has a distinct value: "
            f"{format_examples(variables.names[variables.identifier], 10)}."
            + (hint if options.is_categorical else "")
        )
        warnings.warn(notes[-1], DataWarning, stacklevel=3)
    return tuple(notes)


def _report_truncation(edge_count: int) -> tuple[str, ...]:
    if not edge_count:
        return ()
    note = (
        f"For {format_count(edge_count, 'edge')}, an endpoint has too many neighbours to try every "
        "conditioning set, so the smaller sets were tried. "
        + Hint("{max_order} tries every set up to that size.")
    )
    log.info(note)
    return (note,)


def _learn_graph(
    variables: SearchVariables, options: SearchOptions, knowledge: Knowledge, seed: int
) -> _Learned:
    """Search among the informative variables, then attach the excluded ones."""
    kept = np.flatnonzero(variables.find_informative())
    all_kept = len(kept) == len(variables.names)
    subset = SubsetEvidence(variables.evidence, kept)
    scores = None
    if len(kept) < 2:
        result = SearchResult(PartialDag(len(kept), []), np.empty((0, 2), np.int32))
    elif options.algorithm == "order-search":
        result, deltas = _learn_by_score(variables, kept, knowledge.select_variables(kept), seed)
        endpoints = np.sort(kept[result.tests[:, :2]], axis=1).tolist()
        scores = {(a, b): delta for (a, b), delta in zip(endpoints, deltas, strict=True)}
    else:
        search = SEARCHES[options.algorithm]
        result = search(
            variables.evidence if all_kept else subset, knowledge.select_variables(kept)
        )
    if all_kept:
        return _Learned(*result, scores)

    extra = _list_excluded_edges(variables, knowledge)
    inner = [
        (kept[a].item(), kept[b].item(), is_directed)
        for a, b, is_directed in result.graph.list_edges()
    ]
    graph = PartialDag(len(variables.names), [*extra.tolist(), *(edge[:2] for edge in inner)])
    graph.apply_constraints(knowledge.allowed)
    for source, target, directed in inner:
        if directed:
            graph.orient_edges([source], target)
    tests = stack_tests(subset.to_full_indices(result.tests), extra)
    return _Learned(graph, tests, result.truncated_count, scores)


def _learn_resample(
    options: SearchOptions,
    knowledge: Knowledge,
    seed: int,
    backend: str | None,
    identifier: np.ndarray,
    sample: pd.DataFrame,
) -> PartialDag:
    variables = prepare_variables(sample, options, seed, _choose_backend(backend, sample, options))
    variables.identifier = identifier  # Resampled rows hide identifiers.
    return _learn_graph(variables, options, knowledge, seed).graph


def _learn_by_score(
    variables: SearchVariables, kept: np.ndarray, knowledge: Knowledge, seed: int
) -> tuple[SearchResult, np.ndarray]:
    """Return the best DAG's CPDAG, each arc's test given the other parents, and its score delta."""
    dag, deltas = variables.run_order_search(kept, knowledge, seed)
    sources, targets = np.nonzero(dag)
    arcs = list(zip(sources.tolist(), targets.tolist(), strict=True))
    given = list_members(dag.T)[targets]
    given[given == sources[:, None]] = NONE
    tests = np.column_stack([sources, targets, given]).astype(np.int32)
    return SearchResult(build_cpdag(len(dag), arcs, knowledge.allowed), tests), deltas[dag]


def _list_excluded_edges(variables: SearchVariables, knowledge: Knowledge) -> np.ndarray:
    """Return the edges of excluded variables: required ones, and from a copy to its original."""
    excluded = ~variables.find_informative()
    joined = knowledge.joined & (excluded | excluded[:, None])
    for copy, first in variables.copies.items():
        joined[first, copy] = knowledge.allowed[first, copy] or knowledge.allowed[copy, first]
    return list_pairs(joined)


def _tabulate_evidence(
    learned: _Learned,
    endpoints: list[tuple[int, int, bool]],
    variables: SearchVariables,
    names: list[Any],
) -> tuple[pd.DataFrame, PairEvidence]:
    """Return the edge table, and the tests that separated the other pairs."""
    tests = learned.tests
    evidence = variables.evidence
    listed = np.array(endpoints, np.int32).reshape(-1, 3)
    keys, edge_keys = (np.sort(rows[:, :2], axis=1) @ [len(names), 1] for rows in (tests, listed))
    order = keys.argsort()
    rows = order[keys.searchsorted(edge_keys, sorter=order)]
    edge_tests = np.hstack([listed[:, :2], tests[rows, 2:]])
    edge_evidence = PairEvidence(edge_tests, evidence.get_outcomes(edge_tests))
    edges = edge_evidence.to_frame(names, directed=listed[:, 2].astype(bool))
    if learned.scores is not None:
        edges["score"] = [
            learned.scores.get((min(a, b), max(a, b)), np.nan) for a, b, _ in endpoints
        ]
    others = np.delete(tests, rows, axis=0)
    return edges, PairEvidence(others, evidence.get_outcomes(others))
