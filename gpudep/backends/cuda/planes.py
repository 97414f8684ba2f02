"""Variables as bit planes, on which a table's cell is the popcount of an AND."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, compute_offsets, empty, zeros
from gpudep.backends.cuda.launch import launch_threads
from gpudep.backends.cuda.products import ROW_BYTES
from gpudep.backends.cuda.transfers import download, upload


class WordLayout(NamedTuple):
    """Rows packed into words of 32 bits. Each stratum is padded to a multiple of ROW_BYTES."""

    first_word: DeviceArray  # per stratum
    first_row: DeviceArray  # per word
    stratum: DeviceArray  # per word


class Planes(NamedTuple):
    bits: DeviceArray  # uint32 (planes, words)
    totals: DeviceArray  # int32 (planes, strata)
    first_plane: DeviceArray  # per variable


def make_word_layout(bounds: np.ndarray) -> WordLayout:
    sizes = -(-np.diff(bounds) // (8 * ROW_BYTES)) * (ROW_BYTES // 4)
    first_word, stratum = compute_offsets(sizes), np.repeat(np.arange(len(sizes)), sizes)
    first_row = bounds[stratum] + 32 * (np.arange(len(stratum)) - first_word[stratum])
    first_row = np.append(np.minimum(first_row, bounds[stratum + 1]), bounds[-1])
    return WordLayout(upload(first_word), upload(first_row, np.int64), upload(stratum, np.int32))


def count_planes(codes: DeviceArray, levels: np.ndarray, n: int) -> np.ndarray:
    """A complete variable's last level needs no plane: its cells follow from the margins."""
    return levels - (download(codes[:, :n].min(axis=1)) >= 0) if n else 0 * levels


def to_planes(codes: DeviceArray, n_planes: np.ndarray, words: WordLayout) -> Planes:
    """Return the planes of the first `n_planes` levels of each variable."""
    count, n_words, n_strata = int(n_planes.sum()), len(words.stratum), len(words.first_word) - 1
    bits, totals = empty((count, n_words), np.uint32), zeros((count, n_strata), np.int32)
    first_plane = upload(compute_offsets(n_planes))
    layout = first_plane, words.first_row, words.stratum, n_words, n_strata
    arguments = codes, *codes.shape, *layout, bits, totals
    launch_threads("planes.fill_planes", len(codes) * n_words, *arguments, Code=codes.dtype)
    return Planes(bits, totals, first_plane)
