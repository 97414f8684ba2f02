"""Recognises read counts, and converts them to log counts per million at a common depth."""

import logging
import re
from dataclasses import replace

import numpy as np

from gpudep.errors import Hint, InputError, check_choice, format_count, format_examples
from gpudep.inputs.frames import is_sparse
from gpudep.pathways.matrix import Matrix, get_name_order
from gpudep.runtime.seeds import derive_key
from gpudep.runtime.threads import map_parallel

NORMALIZATIONS = ("auto", "counts", "none")
PROBE_NAME = re.compile(r".*_at$|ILMN_\d+|A_\d+_P\d+|cg\d{8}")
_THINNING_STREAM = "thinning"  # Hashed into the RNG key: changing it changes the results.
_MIN_GENE_COUNT = 5  # Fewer genes do not determine a library size.
_MAX_CALL = 6  # of genotypes, polyploid ones included, and of coded copy-number calls
_INSPECTED_ROW_COUNT = 200
_BLOCK_VALUES = 2**20
_MIN_RELATIVE_DEPTH = 0.1  # of the lower quartile of library sizes
_MIN_READS = 10  # edgeR's min.count
_PRIOR_COUNT = 2  # edgeR's prior.count


def should_normalize(matrix: Matrix, normalize: str) -> bool:
    check_choice("normalize", normalize, NORMALIZATIONS)
    if normalize == "auto":
        return matrix.normalization is None and is_count_matrix(matrix)
    if normalize == "none" or matrix.normalization == "counts":
        return False
    stored = matrix.values.data if is_sparse(matrix.values) else matrix.values
    if matrix.is_logged or (stored < 0).any() or np.isinf(stored).any():
        raise InputError(
            Hint("{normalize} needs read counts, but the matrix has ", normalize="counts")
            + "logged, negative or infinite values.",
            hint=Hint("Pass the raw counts, or use {normalize}.", normalize="none"),
        )
    return True


def is_count_matrix(matrix: Matrix) -> bool:
    """Detect non-negative integers, unless they look like calls or microarray intensities."""
    row_count, gene_count = matrix.values.shape
    if row_count < 2 or gene_count < _MIN_GENE_COUNT:
        return False
    stored = matrix.values.data[:, None] if is_sparse(matrix.values) else matrix.values
    step = max(1, _BLOCK_VALUES // stored.shape[1])
    maximum = 0.0
    for start in range(0, len(stored), step):
        block = stored[start : start + step]
        if (block < 0).any() or (np.floor(block) < block).any():
            return False
        maximum = np.fmax.reduce(block, axis=None, initial=maximum)
    if not _MAX_CALL < maximum < np.inf:
        return False
    names = matrix.genes[:: gene_count // 500 + 1]
    if sum(bool(PROBE_NAME.match(str(name))) for name in names) > len(names) / 2:
        return False

    subset = matrix.select_rows(np.arange(0, row_count, row_count // _INSPECTED_ROW_COUNT + 1))
    values = np.ma.masked_invalid(subset.to_dense())
    levels, frequencies = np.unique(values.compressed(), return_counts=True)
    if not levels.any():
        return True  # so sparse that the inspected rows are empty
    mode = levels[frequencies.argmax()]
    fractions = frequencies / frequencies.sum()
    is_copy_number = mode >= 2 and fractions[levels <= 10].sum() > 0.95 and fractions.max() > 0.25
    is_floored_intensity = mode == levels[0] >= 10 and fractions[0] > 0.02 and values.size > 1000
    # Poisson sampling cannot produce many ones without zeros. Counts plus 1 peak at 1 instead.
    zeros, ones, twos = (frequencies[levels == level].sum() for level in range(3))
    is_rounded_intensity = max(100, 20 * zeros) < ones < twos / 2
    # Poisson sampling alone makes a gene's variance equal to its mean.
    dispersion = np.ma.median(values.var(axis=0, ddof=1) / values.mean(axis=0))
    is_underdispersed = row_count >= 4 and dispersion < 0.5
    return not (is_copy_number or is_floored_intensity or is_rounded_intensity or is_underdispersed)


def normalize_matrix(matrix: Matrix, normalize: str, notes: list[str] | None = None) -> Matrix:
    """Normalise `matrix` if it holds counts. The note is appended to `notes`, or else logged."""
    if not should_normalize(matrix, normalize):
        return replace(matrix, normalization=matrix.normalization or "none")
    order = get_name_order(matrix.genes)
    counts = matrix.to_dense()[:, order]
    is_missing = np.isnan(counts)
    counts[is_missing] = 0
    totals = counts.sum(axis=1, dtype=float)
    usable = totals > _MIN_RELATIVE_DEPTH * np.quantile(totals, 0.25, method="higher")
    if not usable.any():
        raise InputError("The count matrix has no reads. Check the file and its layer.")
    counts, totals = counts[usable], totals[usable]

    # Scaling alone leaves shallow libraries noisier, which the tests of spread and correlation
    # detect. Binomial thinning gives every library the distribution of the shallowest.
    sizes = totals * _estimate_composition(_resample_counts(counts, totals), totals)
    counts = _resample_counts(counts, sizes)
    is_expressed = _select_genes(counts, sizes)
    logged = np.full((len(usable), np.count_nonzero(is_expressed)), np.nan)
    logged[usable] = np.log2((counts[:, is_expressed] + _PRIOR_COUNT) * (1e6 / sizes.min()))
    logged[is_missing[:, is_expressed]] = np.nan

    kept = order[is_expressed]
    note = (
        f"Normalised read counts: library sizes by TMM, thinned to {sizes.min():,.0f} reads, as "
        f"log2 counts per million. {len(kept):,} of {len(order):,} genes have enough reads."
    )
    if not usable.all():
        shallow = format_examples(matrix.samples[~usable])
        note += f" Too few reads in {format_count(np.sum(~usable), 'sample')}: {shallow}."
    if normalize == "auto":
        note += Hint(" If these are not counts, use {normalize}.", normalize="none")
    if notes is None:
        logging.getLogger("gpudep").info(note)
    else:
        notes.append(note)
    matrix = replace(matrix, values=logged[:, np.argsort(kept)], genes=matrix.genes[np.sort(kept)])
    return replace(matrix, normalization="counts", is_logged=True)


def _resample_counts(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Keep each read with probability min(sizes) / size. The seed is fixed."""
    thinned = np.empty(counts.shape)
    probabilities = sizes.min() / sizes

    def sample_row(row: int) -> None:
        generator = np.random.default_rng(int(derive_key(_THINNING_STREAM, row)))
        fractions, integers = np.modf(counts[row])
        thinned[row] = generator.binomial(integers.astype(np.int64), probabilities[row])
        thinned[row] += fractions * probabilities[row]

    map_parallel(sample_row, range(len(counts)))
    return thinned


def _select_genes(thinned: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Apply the filter without labels, with `sizes` the library sizes before thinning."""
    row_count, gene_count = thinned.shape
    # Single cells average less than one read per gene, and a threshold of 10 would keep few.
    min_reads = min(_MIN_READS, np.median(sizes) / gene_count) * sizes.min() / np.median(sizes)
    min_rows = max(1, min(3, row_count // 2), row_count // 10)
    is_expressed = find_expressed_genes(thinned, max(min_reads, 1), min_rows)
    if not is_expressed.any():
        raise InputError(
            f"No gene has enough reads in {min_rows:,} samples to normalise.",
            hint=Hint("If the values are not read counts, use {normalize}.", normalize="none"),
        )
    return is_expressed


def find_expressed_genes(counts: np.ndarray, min_reads: float, min_rows: int) -> np.ndarray:
    """edgeR's filterByExpr for equal library sizes, with min.total.count = 1.5 * min.count."""
    has_enough_rows = np.count_nonzero(counts >= min_reads, axis=0) >= min_rows
    return has_enough_rows & (counts.sum(axis=0) >= 1.5 * min_reads)


def _estimate_composition(thinned: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """TMM factors of equally deep libraries, re-estimated on the less variable half of the genes.

    Trimming alone leaves a bias when many genes change in one direction. The first estimate is
    nearly a median, which tolerates changes in almost half of the genes.
    """
    counts = thinned[:, _select_genes(thinned, sizes)]
    totals = np.full(len(counts), sizes.min())
    factors = compute_tmm_factors(counts, totals, ratio_trim=0.45)
    scaled = counts / factors[:, None]
    variation = scaled.std(axis=0) / scaled.mean(axis=0)
    return compute_tmm_factors(counts[:, variation <= np.median(variation)], totals)


def compute_tmm_factors(
    counts: np.ndarray, totals: np.ndarray, ratio_trim: float = 0.3
) -> np.ndarray:
    """Return the trimmed mean of M-values (Robinson and Oshlack 2010), with edgeR's defaults."""
    from scipy.stats import rankdata

    quartiles = np.quantile(counts, 0.75, axis=1) / totals
    reference = np.abs(quartiles - quartiles.mean()).argmin()
    if np.median(quartiles) == 0:
        reference = np.sqrt(counts).sum(axis=1).argmax()

    def compute_log_factor(row: int) -> float:
        pair = [row, reference]
        shared = counts[pair][:, (counts[pair] > 0).all(axis=0)]
        proportions = shared / totals[pair, None]
        ratios = np.log2(proportions[0] / proportions[1])
        variances = (1 / shared - 1 / totals[pair, None]).sum(axis=0)
        kept = variances > 0
        for values, fraction in [(ratios, ratio_trim), (np.log2(proportions).sum(axis=0), 0.05)]:
            ranks = rankdata(values)
            trimmed_count = int(len(values) * fraction)
            kept &= (ranks >= trimmed_count + 1) & (ranks <= len(values) - trimmed_count)
        return float(np.average(ratios[kept], weights=1 / variances[kept])) if kept.any() else 0.0

    log_factors = np.array(map_parallel(compute_log_factor, range(len(counts))))
    return np.exp2(log_factors - log_factors.mean())
