"""The headline workloads, and their variants."""

import os
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import gpudep
from bench import baselines, network_speed, programs
from bench.timing import Case, Seconds, format_package, measure_min_time

DATA = Path(os.environ["GPUDEP_DATA"]) if "GPUDEP_DATA" in os.environ else None
FIXED = {"method": "permutation", "rng": 0, "backend": "cpu"}
STAGES = (16, 28, 436, 85)


def draw_levels(rng, levels, shape, skewed=False):
    proportions = rng.dirichlet(np.full(levels, 0.7)) if skewed else None
    return rng.choice(levels, shape, p=proportions).astype(np.int8)


def build_table_test(seed, n, shape, strata=1, draws=10**5, skewed=False, counts=False):
    rng = np.random.default_rng(seed)
    x, y = (draw_levels(rng, levels, n, skewed) for levels in shape)
    z = rng.integers(strata, size=n)
    tables = np.zeros((strata, *shape), int)
    np.add.at(tables, (z, x, y), 1)
    if counts:
        ours = partial(gpudep.table_test, tables[0])
    else:
        ours = partial(gpudep.independence_test, x, y, given=z if strata > 1 else None)
    runs = {"gpudep": partial(ours, n_resamples=draws, **FIXED)}
    runs[format_package("scipy", "`random_table`")] = partial(
        baselines.sample_table_statistics, tables, draws, rng
    )
    given = '"z", ' * (strata > 1)
    call = f'ci.test("x", "y", {given}data=data, test="mc-x2", B={draws})'
    frame = pd.DataFrame({"x": x, "y": y, "z": z}).iloc[:, : 2 + (strata > 1)]
    return runs | programs.build_r_call("bnlearn", call, frame)


def build_max_t(
    seed, count=20_000, n=2000, levels=3, strata=1, missing=0.0, draws=1000, layout="F"
):
    rng = np.random.default_rng(seed)
    features, target = draw_levels(rng, levels, (count, n)), rng.integers(2, size=n)
    given = rng.integers(strata, size=n) if strata > 1 else None
    data = features.T
    if missing:
        features[rng.random(features.shape, "f") < missing] = -1
        data = np.where(data < 0, np.float32("nan"), data)
    options = {"given": given, "fwer": True, "n_resamples": draws, **FIXED}
    runs = {
        "gpudep": partial(gpudep.screen_features, np.asarray(data, order=layout), target, **options)
    }
    runs[format_package("numpy", "products")] = partial(
        baselines.compute_max_t, features, target, draws, rng, levels, given
    )
    return runs | (
        programs.build_plink_max_t(features, target, draws) if (levels, strata) == (3, 1) else {}
    )


def build_linear(seed, count=20_000, n=2000, target_count=1, missing=0.0, draws=1000, plink=False):
    rng = np.random.default_rng(seed)
    features = draw_levels(rng, 3, (count, n))
    covariates = rng.normal(size=(n, 10))
    targets = covariates[:, 0] + rng.normal(size=(target_count, n))
    if missing:
        features = np.where(rng.random(features.shape, "f") < missing, np.float32("nan"), features)
    options = {"covariates": covariates, "fwer": True, "n_resamples": draws, **FIXED}
    runs = {"gpudep": partial(gpudep.screen_features, features.T, targets.T, **options)}
    if plink:
        return runs | programs.build_plink_linear(features, targets[0], covariates, draws)
    baseline = partial(baselines.compute_linear_max_t, features, targets, covariates, draws, rng)
    return runs | {format_package("numpy", "float32 products"): baseline}


def build_pairwise(seed, count=2000, n=2000, levels=3):
    features = draw_levels(np.random.default_rng(seed), levels, (count, n))
    return {
        "gpudep": partial(gpudep.pairwise, features.T, backend="cpu"),
        format_package("numpy", "products"): partial(baselines.compute_pairwise, features, levels),
    }


def build_pathways(
    seed, statistic="within", sizes=STAGES, count=100, genes=50, draws=10**4, means=False
):
    """The baseline counts edges and, with `means`, computes the omnibus's sums of squares."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(range(len(sizes)), sizes)
    expression = rng.normal(size=(len(groups), max(5000, count * genes)))
    gene_sets = [rng.choice(expression.shape[1], genes, replace=False) for _ in range(count)]
    call = partial(gpudep.screen_pathways, expression, groups, dict(enumerate(gene_sets)))
    steps = [baselines.screen_pathways, *[baselines.sum_between_squares] * means]
    return {
        "gpudep": partial(call, statistic=statistic, n_resamples=draws, **FIXED),
        format_package("numpy"): lambda: [
            step(expression, groups, gene_sets, draws, rng) for step in steps
        ],
    }


def build_default_learner(name="alarm", n=3000):
    runs = network_speed.build_default_runs(DATA / "networks", name, n)
    runs = {tool: run for tool, run in runs.items() if not tool.endswith("PC")}  # far slower
    return runs | programs.build_r_call(
        "bnlearn", "hc(data)", network_speed.sample_network(DATA / "networks", name, n)
    )


def build_pc(name="alarm", n=3000):
    runs = network_speed.build_default_runs(DATA / "networks", name, n)
    peers = {tool: run for tool, run in runs.items() if tool.endswith("PC")}
    return {"gpudep": partial(runs["gpudep"], algorithm="pc")} | peers


def build_cheng_bell_liu(name):
    published = {"INeS, as published": lambda: Seconds(network_speed.INES_SECONDS[name])}
    return network_speed.build_cheng_bell_liu_runs(DATA / "networks", name) | published


def build_continuous(seed, n, draws=0, width=1):
    x, y = np.random.default_rng(seed).normal(size=(2, n, width)).squeeze()
    if not draws:
        runs = {"gpudep": partial(gpudep.continuous.dcor, x, y)}
    else:
        runs = {
            "gpudep": partial(gpudep.continuous.independence_test, x, y, n_resamples=draws, **FIXED)
        }
    if find_spec("dcor"):
        import dcor

        for method in ["avl", "mergesort"] if width == 1 else ["naive"]:
            if not draws:
                peer = partial(dcor.distance_correlation, x, y, method=method)
            elif width == 1:  # dcor's test builds n × n matrices, and this loop is faster.
                peer = partial(
                    _permute_statistic,
                    partial(dcor.distance_covariance_sqr, method=method),
                    x,
                    y,
                    draws,
                )
            else:
                continue
            runs[format_package("dcor", method)] = peer
        if draws and n <= 2000:
            test = dcor.independence.distance_covariance_test
            runs[format_package("dcor", "test")] = partial(test, x, y, num_resamples=draws)
    return runs


def build_continuous_pairs(seed, column_count, draws=0):
    """Columns share a factor, like expression data. The peer's test is timed on five pairs."""
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(500, column_count))
    data += rng.normal(size=(500, 1)) * rng.random(column_count)
    pairs = np.array(list(combinations(data.T, 2)))
    screen = partial(gpudep.continuous.screen_pairs, data, n_resamples=draws, **FIXED)
    runs = {"gpudep": screen if draws else partial(gpudep.continuous.pairwise, data)}
    if not find_spec("dcor"):
        return runs
    import dcor

    def extrapolate_tests():
        statistic = partial(dcor.distance_covariance_sqr, method="mergesort")
        seconds = measure_min_time(
            lambda: [_permute_statistic(statistic, x, y, draws) for x, y in pairs[:5]]
        )
        return Seconds(seconds * len(pairs) / 5)

    if draws:
        return runs | {format_package("dcor", "mergesort, extrapolated"): extrapolate_tests}
    rowwise = partial(dcor.rowwise, dcor.distance_correlation, *pairs.transpose(1, 0, 2).copy())
    return runs | {format_package("dcor", "rowwise"): rowwise}


def _permute_statistic(statistic, x, y, draws):
    rng = np.random.default_rng(0)
    return [statistic(x, rng.permutation(y)) for _ in range(draws + 1)]


def get_scalable_builders(seed):
    """Return the builders of workloads 1, 4, 5 and 6, which take their size as a keyword."""
    table = partial(build_table_test, seed, 200, (20, 20))
    return table, *(partial(build, seed) for build in [build_max_t, build_pairwise, build_pathways])


def generate_cases(seed):
    table, max_t_case, pairs, sets = get_scalable_builders(seed)
    max_t_with = partial(partial, max_t_case)
    counts = partial(build_table_test, seed, 10**5, (5, 5), counts=True)
    stratified = partial(build_table_test, seed, 400, (10, 10), 4)
    yield Case("1. 20×20 table, n=200, 10⁵ permutations", table, 8)
    yield Case("2. 5×5 counts, n=10⁵, 10⁵ permutations", counts, 3)
    yield Case("3. 10×10×4 conditional test, n=400, 10⁵ permutations", stratified, 6)
    yield Case("4. 20,000 three-level features, n=2,000, 1,000 max-T permutations", max_t_with(), 8)
    yield Case("4, with each sample's calls contiguous", max_t_with(layout="C"), 8)
    yield Case("4, with 2% missing calls", max_t_with(missing=0.02))
    yield Case("4, with five strata", max_t_with(strata=5))
    yield Case("4, with ten levels", max_t_with(levels=10))
    yield Case("5. All pairs of 2,000 three-level features, n=2,000", pairs, 4)
    yield Case("6. 100 sets of 50 genes, N=565, S, 10⁴ permutations", sets, 15)
    yield Case("6, with the omnibus", partial(sets, "omnibus"), 5)
    yield Case("6, with the omnibus and equal groups", partial(sets, "omnibus", [141] * 4), 5)
    if DATA:
        yield Case("7. ALARM, n=3,000, default learner", build_default_learner, 2)
        yield Case("7, with PC on both sides", build_pc)
    yield Case("8. Rank PC, 200 variables, n=1,000, α=0.01", network_speed.build_rank_pc_runs, 1500)
    linear = partial(partial, build_linear, seed)
    yield Case("9. 20,000 SNPs, n=2,000, ten covariates, 1,000 max-T draws", linear(), 2)
    yield Case("9, against PLINK", linear(plink=True), 1000)
    yield Case("9, with 2% missing calls", linear(missing=0.02))
    yield Case("9, with 20 targets, 5,000 SNPs and n=500", linear(5000, 500, 20), 2)
    for n, draws in [(1000, 999), (100_000, 19)]:
        yield Case(f"Continuous dCor, n={n:,}", partial(build_continuous, seed, n), 2)
        yield Case(
            f"Its test, n={n:,}, {draws} permutations", partial(build_continuous, seed, n, draws), 2
        )
    numeric_pairs = partial(partial, build_continuous_pairs, seed, 100)
    yield Case("Continuous dCor of all pairs of 100 columns, n=500", numeric_pairs(), 10)
    yield Case("Their tests, 199 permutations", numeric_pairs(199), 100)
    for name in network_speed.INES_SECONDS if DATA else []:
        yield Case(
            f"Cheng-Bell-Liu with dCor, {name}, n=3,000", partial(build_cheng_bell_liu, name), 10
        )
