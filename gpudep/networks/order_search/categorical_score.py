"""The score of categorical families: the better of a full table and main effects alone."""

import math
from typing import NamedTuple

import numpy as np

from gpudep.networks.order_search.counting import (
    CountBuffers,
    FamilyTable,
    PackedColumns,
    allocate_counter,
    allocate_table,
    count_family,
    pack_columns,
)
from gpudep.networks.order_search.dirichlet import (
    Dirichlet,
    allocate_dirichlet,
    compute_margin_evidence,
    compute_table_evidence,
)
from gpudep.networks.order_search.main_effects import (
    MainEffects,
    allocate_main_effects,
    score_main_effects,
)


class CategoricalScore(NamedTuple):
    columns: PackedColumns
    counter: CountBuffers
    table: FamilyTable
    dirichlet: Dirichlet
    main_effects: MainEffects
    null_evidence: np.ndarray  # Each variable's evidence without parents; NaN until it is needed.


def build_categorical_score(
    codes: np.ndarray, levels: np.ndarray, max_parents: int
) -> CategoricalScore:
    columns = pack_columns(codes, levels)
    return CategoricalScore(
        columns,
        allocate_counter(columns, max_parents),
        allocate_table(columns, max_parents),
        allocate_dirichlet(levels.max()),
        allocate_main_effects(columns, max_parents),
        np.full(len(codes), math.nan),
    )


def score_categorical_family(score: CategoricalScore, child: int, parents: np.ndarray) -> float:
    columns = score.columns
    levels = score.columns.levels[child]
    if len(parents) == 0 or levels < 2:
        return 0.0
    if math.isnan(score.null_evidence[child]):
        counts = score.dirichlet.level_counts[:levels]
        for level in range(levels):
            counts[level] = 0
        for cell in count_family(columns, score.counter, score.table, child, parents[:0]).cells:
            counts[cell.level] = cell.count
        score.null_evidence[child] = compute_margin_evidence(score.dirichlet, counts)
    table = count_family(columns, score.counter, score.table, child, parents)
    full = compute_table_evidence(score.dirichlet, table, levels) - score.null_evidence[child]
    simple = score_main_effects(score.main_effects, table, columns.levels, child, parents, full)
    return max(full, simple)
