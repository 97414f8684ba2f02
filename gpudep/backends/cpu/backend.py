"""The CPU backend: Numba kernels on a thread pool."""

from collections.abc import Callable, Sequence

import numpy as np

from gpudep.backends.cpu import (
    between_squares,
    count_joint_tables,
    count_tables,
    distance_pairs,
    distance_products,
    edge_counts,
    edge_tails,
    encode,
    mean_tails,
    pair_statistics,
    pairings,
    permutations,
    projection_tails,
    projections,
    random_tables,
    screen_linear,
    screen_permutations,
    spanning_forests,
    sum_strata,
    table_statistics,
    table_tempering,
    thinning,
)
from gpudep.runtime.device_arrays import to_host
from gpudep.settings import get_memory_budget, get_thread_count


class CpuBackend:
    name = "cpu"
    xp = np

    @property
    def speedup(self) -> float:
        return get_thread_count()

    @property
    def block_bytes(self) -> int:
        return get_thread_count() * 2**20

    @property
    def memory_budget(self) -> int:
        return get_memory_budget()

    def map_chunks(self, process: Callable[[slice], None], chunks: Sequence[slice]) -> None:
        for chunk in chunks:  # The operations use all threads.
            process(chunk)

    to_host = to_device = staticmethod(to_host)
    encode_columns = staticmethod(encode.encode_columns)
    count_tables = staticmethod(count_tables.count_tables)
    count_joint_tables = staticmethod(count_joint_tables.count_joint_tables)
    sum_strata = staticmethod(sum_strata.sum_strata)
    compute_table_statistics = staticmethod(table_statistics.compute_table_statistics)
    compute_pair_statistics = staticmethod(pair_statistics.compute_pair_statistics)
    sample_null_statistics = staticmethod(random_tables.sample_null_statistics)
    count_null_exceedances = staticmethod(random_tables.count_null_exceedances)
    estimate_thinned_tails = staticmethod(thinning.estimate_thinned_tails)
    estimate_tempered_tails = staticmethod(table_tempering.estimate_tempered_tails)
    count_pooled_exceedances = staticmethod(random_tables.count_pooled_exceedances)
    sample_null_tables = staticmethod(random_tables.sample_null_tables)
    draw_permutations = staticmethod(permutations.draw_permutations)
    load_permutations = staticmethod(permutations.load_permutations)
    compute_distance_products = staticmethod(distance_products.compute_distance_products)
    compute_distance_statistics = staticmethod(distance_pairs.compute_distance_statistics)
    move_pairings = staticmethod(pairings.move_pairings)
    screen_permutations = staticmethod(screen_permutations.screen_permutations)
    screen_linear = staticmethod(screen_linear.screen_linear)
    build_spanning_forests = staticmethod(spanning_forests.build_spanning_forests)
    count_edges = staticmethod(edge_counts.count_edges)
    compute_edge_statistics = staticmethod(edge_counts.compute_edge_statistics)
    compute_between_squares = staticmethod(between_squares.compute_between_squares)
    estimate_edge_tails = staticmethod(edge_tails.estimate_edge_tails)
    estimate_mean_tails = staticmethod(mean_tails.estimate_mean_tails)
    permute_bases = staticmethod(projections.permute_bases)
    sum_projection_norms = staticmethod(projections.sum_projection_norms)
    sum_edge_products = staticmethod(projections.sum_edge_products)
    compute_penalized_distances = staticmethod(projections.compute_penalized_distances)
    temper_quadratic_forms = staticmethod(projection_tails.temper_quadratic_forms)
