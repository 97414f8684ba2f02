"""PyTorch implementations of the GPU workloads, from host arrays to host arrays.

Like those of `baselines`, they return little more than the permuted statistics.
"""

from functools import cache

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_BLOCK = 16_384


def _upload(array):
    return torch.from_numpy(array).to(DEVICE)


def _permute_labels(labels, count):
    return labels[torch.rand(count, len(labels), device=DEVICE).argsort(dim=1)]


def _pad_to_tiles(matrix):
    """Integer products need more than 16 rows, and sizes that are multiples of 8."""
    return torch.nn.functional.pad(matrix, (0, -matrix.shape[1] % 8, 0, -len(matrix) % 32))


def _multiply_rows(left, right):
    """`left @ right.T` on tensor cores: float16, or int8 with int32 sums."""
    if left.dtype != torch.int8:
        return left @ right.T
    return torch._int_mm(_pad_to_tiles(left), _pad_to_tiles(right).T)[: len(left), : len(right)]


@cache
def _compile(function):
    return torch.compile(function, dynamic=True) if DEVICE == "cuda" else function


def _reduce_genotypes(first, second, expected, weight):
    x, y = first.float() - expected[:, :1], second.float() - expected[:, 1:]
    squares = (x * x + y * y + x * y) * weight[:, None]
    return (squares >= squares[:, :1]).sum(dim=1), squares.amax(dim=0)


def compute_max_t(features, target, n_resamples, dtype):
    """Return exceedances and maxima for three-level features in rows, and a binary target."""
    fraction = float(target.mean())
    centre = 0.0 if dtype == torch.int8 else 0.5  # Float16 is exact only up to 2,048.
    labels = (_permute_labels(_upload(target), n_resamples) - centre).to(dtype)
    results = []
    for start in range(0, len(features), _BLOCK):
        block = _upload(features[start : start + _BLOCK])
        planes = [block == level for level in (0, 1)]
        totals = torch.stack([plane.sum(dim=1) for plane in planes], dim=1).float()
        products = [_multiply_rows(plane.to(dtype), labels) for plane in planes]
        weight = 1 / (1 + totals.sum(dim=1))
        results.append(_compile(_reduce_genotypes)(*products, totals * (fraction - centre), weight))
    counts, maxima = zip(*results, strict=True)
    return torch.cat(counts).cpu(), torch.stack(maxima).amax(dim=0).cpu()


def _reduce_scores(products, scale):
    scores = (products.float() * scale[:, None]).abs()
    return (scores >= scores[:, :1]).sum(dim=1), scores.amax(dim=0)


def compute_linear_max_t(features, target, covariates, n_resamples):
    """Freedman-Lane max-T by float16 products, for features in rows."""
    basis = torch.linalg.qr(
        torch.nn.functional.pad(_upload(covariates), (1, 0), value=1.0)
    ).Q.float()
    residuals = _upload(target).float()
    draws = _permute_labels(residuals - basis @ (basis.T @ residuals), n_resamples)
    draws = torch.nn.functional.normalize(draws - draws @ basis @ basis.T).half()
    results = []
    for start in range(0, len(features), _BLOCK):
        block = _upload(features[start : start + _BLOCK]).float()
        scale = (block.square().sum(dim=1) - (block @ basis).square().sum(dim=1)).rsqrt()
        results.append(_compile(_reduce_scores)(block.half() @ draws.T, scale))
    counts, maxima = zip(*results, strict=True)
    return torch.cat(counts).cpu(), torch.stack(maxima).amax(dim=0).cpu()


def _sum_squares(a, b, c, d):
    return a.float().square() + b.float().square() + c.float().square() + d.float().square()


def compute_pairwise(features):
    """Return dCor of all pairs of three-level rows as float64, by float16 products."""
    vertices = torch.tensor([[1.0, -0.5, -0.5], [0.0, 0.866, -0.866]], device=DEVICE)
    points = vertices[:, _upload(features).long()]
    first, second = (points - points.mean(dim=2, keepdim=True)).half()
    mixed = first @ second.T
    squares = _compile(_sum_squares)(first @ first.T, mixed, mixed.T, second @ second.T)
    deviation = squares.diagonal().sqrt()
    return (squares / deviation / deviation[:, None]).sqrt().double().cpu()


def count_table_exceedances(x, y, n_resamples):
    """Count the permutations whose Σ(o - e)² is at least that of the first."""
    x, y = _upload(x), _upload(y)
    height, width = int(x.max()) + 1, int(y.max()) + 1
    expected = torch.outer(torch.bincount(x), torch.bincount(y)).ravel() / len(x)
    values = []
    for start in range(0, n_resamples, 500_000):
        cells = x * width + _permute_labels(y, min(500_000, n_resamples - start))
        tables = torch.zeros(len(cells), height * width, device=DEVICE)
        tables.scatter_add_(1, cells, torch.ones(1, device=DEVICE).expand(cells.shape))
        values.append((tables - expected).square().sum(dim=1))
    statistics = torch.cat(values)
    return int((statistics >= statistics[0]).sum())


def _count_within(edges, labels):
    inside = labels[edges[:, 0]] & labels[edges[:, 1]]
    return sum((inside == 1 << g).sum(dim=1, dtype=torch.int32).float().square() for g in range(4))


def count_edge_exceedances(graphs, groups, n_resamples):
    """Count exceedances for up to four groups on given graphs, (graphs, 2, edges)."""
    edges = _upload(graphs)
    labels = _permute_labels((1 << _upload(groups)).to(torch.uint8), n_resamples).T.contiguous()
    counts = []
    for block in edges.split(16):
        statistics = _compile(_count_within)(block, labels)
        counts.append((statistics >= statistics[:, :1]).sum(dim=1))
    return torch.cat(counts).cpu()
