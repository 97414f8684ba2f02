"""The operations of the protocol, on the current CUDA device."""

from collections.abc import Callable, Sequence
from typing import Any

from gpudep.backends.cuda import (
    between_squares,
    count_joint_tables,
    count_tables,
    device,
    distance_pairs,
    distance_products,
    edge_counts,
    encode,
    pair_statistics,
    pairings,
    permutations,
    projections,
    random_tables,
    screen_linear,
    screen_permutations,
    spanning_forests,
    sum_strata,
    swap_tails,
    table_statistics,
    table_tempering,
    thinning,
    transfers,
)
from gpudep.runtime.threads import map_parallel


class CudaBackend:
    name = "cuda"

    def __init__(self, properties: device.DeviceProperties) -> None:
        import cupy

        self.xp = cupy
        self.description = properties.name
        self._device_id = properties.device_id
        # CuPy's pool keeps the blocks of each stream apart, so streams are reused.
        self._idle_streams: list[Any] = []

    def map_chunks(self, process: Callable[[slice], None], chunks: Sequence[slice]) -> None:
        """Keep two chunks in flight, so that host work and uploads overlap the other's kernels."""
        cuda = self.xp.cuda
        cuda.get_current_stream().synchronize()  # It may still be computing the caller's input.

        def process_on_stream(chunk: slice) -> None:
            with cuda.Device(self._device_id):
                try:
                    stream = self._idle_streams.pop()
                except IndexError:
                    stream = cuda.Stream(non_blocking=True)
                with stream:
                    process(chunk)
                stream.synchronize()
                self._idle_streams.append(stream)

        map_parallel(process_on_stream, chunks, max_threads=2)

    @property
    def memory_budget(self) -> int:
        return device.get_device_budget()

    @property
    def speedup(self) -> float:
        return 4 * device.get_device().multiprocessors  # An estimate from instruction rates.

    @property
    def block_bytes(self) -> int:
        return device.get_working_bytes()

    to_host = staticmethod(transfers.download)
    to_device = staticmethod(transfers.get_resident)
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
    estimate_edge_tails = staticmethod(swap_tails.estimate_edge_tails)
    estimate_mean_tails = staticmethod(swap_tails.estimate_mean_tails)
    permute_bases = staticmethod(projections.permute_bases)
    sum_projection_norms = staticmethod(projections.sum_projection_norms)
    sum_edge_products = staticmethod(projections.sum_edge_products)
    compute_penalized_distances = staticmethod(projections.compute_penalized_distances)
    temper_quadratic_forms = staticmethod(projections.temper_quadratic_forms)
