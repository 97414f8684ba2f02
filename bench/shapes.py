"""Every public function on shapes drawn from the seed, which the code was not tuned for."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import gpudep
from bench import baselines, network_speed, programs, workloads
from bench.timing import Case, format_package
from bench.workloads import FIXED, draw_levels


def build_dcor(seed, n, levels, text):
    rng = np.random.default_rng(seed)
    x, y = (pd.Series(draw_levels(rng, levels, n, skewed=True)) for _ in range(2))
    if text:
        x, y = (side.map("level {}".format).mask(rng.random(n) < 0.05) for side in (x, y))

    def run_baseline():
        (rows, _), (columns, _) = pd.factorize(x), pd.factorize(y)
        table = np.bincount((rows * levels + columns)[(rows | columns) >= 0], minlength=levels**2)
        return baselines.compute_table_dcor(table.reshape(1, levels, levels))

    return {"gpudep": partial(gpudep.dcor, x, y), format_package("numpy"): run_baseline}


def build_table_batch(seed, count, levels):
    tables = np.random.default_rng(seed).poisson(3, (count, levels, levels)) + 1
    call = partial(gpudep.table_dependence, tables, backend="cpu")
    return {"gpudep": call, format_package("numpy"): partial(baselines.compute_table_dcor, tables)}


def build_text_screen(seed, count, n, levels):
    """Text columns, against SciPy's tables with only 999 draws for each."""
    rng = np.random.default_rng(seed)
    codes, target = draw_levels(rng, levels, (n, count), skewed=True), rng.integers(3, size=n)
    data = pd.DataFrame(np.array([f"v{level}" for level in range(levels)], object)[codes])

    def run_baseline():
        for _, column in data.items():
            table = np.bincount(3 * pd.factorize(column)[0] + target, minlength=3 * levels)
            baselines.sample_table_statistics(table.reshape(1, -1, 3), 999, rng)

    call = partial(gpudep.screen_features, data, target, rng=0, backend="cpu")
    return {"gpudep": call, format_package("scipy", "`random_table`"): run_baseline}


def build_pair_screen(seed, count, n, levels):
    data = draw_levels(np.random.default_rng(seed), levels, (n, count)).astype(int)

    def run_baseline():
        for i, j in zip(*np.triu_indices(count, 1), strict=True):
            table = np.bincount(data[:, i] * levels + data[:, j], minlength=levels**2)
            stats.chi2_contingency(table.reshape(levels, levels))

    call = partial(gpudep.screen_pairs, data, rng=0, backend="cpu")
    return {"gpudep": call, format_package("scipy", "`chi2_contingency`"): run_baseline}


def build_three_way(seed, test, n, levels, strata):
    rng = np.random.default_rng(seed)
    draws = 10_000
    x, y, z = rng.integers([levels, levels, strata], size=(n, 3)).T
    options = {"n_resamples": draws, **FIXED}
    frame = pd.DataFrame({"x": x, "y": y, "z": z})
    if test == "cmh_test":
        call = f"cmh_test(x ~ y | z, data, distribution=approximate({draws}))"
        ours = {"gpudep": partial(gpudep.cmh_test, x, y, given=z, **options)}
        return ours | programs.build_r_call("coin", call, frame)
    ours = {"gpudep": partial(getattr(gpudep, test), x, y, z, **options)}
    if test == "partial_dcor_test":
        distances = ", ".join(f"dist(model.matrix(~ {name} - 1, data))" for name in "xyz")
        return ours | programs.build_r_call("energy", f"pdcor.test({distances}, R={draws})", frame)
    table = pd.crosstab(x * levels + y, z).to_numpy()[None]
    return ours | {
        format_package("scipy", "`random_table`"): partial(
            baselines.sample_table_statistics, table, draws, rng
        )
    }


def build_graph_test(seed, n, width, n_groups=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, width))
    if not n_groups:
        call = partial(gpudep.kmst, points, backend="cpu")
        return {"gpudep": call, format_package("numpy"): partial(baselines.build_kmst, points, 5)}
    groups = np.arange(n) % n_groups
    run_baseline = partial(baselines.screen_pathways, points, groups, [slice(None)], 10_000, rng)
    call = partial(gpudep.edge_count_test, points, groups, n_resamples=10_000, **FIXED)
    return {"gpudep": call, format_package("numpy"): run_baseline}


def build_preprocessing(seed, n, genes, batches):
    rng = np.random.default_rng(seed)
    values, batch = pd.DataFrame(rng.random((n, genes))), rng.integers(max(batches, 1), size=n)
    if not batches:
        gene_map = {probe: f"G{rng.integers(genes // 2)}" for probe in range(genes)}

        def collapse():
            means = np.log2(1 + values).T.groupby(gene_map).mean().T
            return means.fillna(means.median()) if means.isna().any(axis=None) else means

        call = partial(gpudep.prepare_expression, values, gene_map=gene_map, log=True)
        return {"gpudep": call, format_package("pandas"): collapse}

    def match():
        matrix = values.to_numpy(copy=True)
        median, deviation = np.median(matrix, axis=0), matrix.std(axis=0, ddof=1)
        for rows in (batch == b for b in range(batches)):
            block = matrix[rows]
            centred = block - np.median(block, axis=0)
            matrix[rows] = median + centred * deviation / block.std(axis=0, ddof=1)

    return {
        "gpudep": partial(gpudep.remove_batch_effects, values, batch),
        format_package("numpy"): match,
    }


def build_rank_correlation(seed, n, count):
    values = np.random.default_rng(seed).normal(size=(n, count))
    return {
        "gpudep": partial(gpudep.rank_correlation, values),
        format_package("scipy", "`spearmanr`"): lambda: (
            2 * np.sin(np.pi / 6 * stats.spearmanr(values)[0])
        ),
    }


def build_search(algorithm, name, n):
    data = network_speed.sample_network(workloads.DATA / "networks", name, n)
    data = data.loc[:, data.nunique() > 1]
    call = {"pc": "pc.stable", "grow-shrink": "gs", "chow-liu": "chow.liu", "auto": "hc"}[algorithm]
    ours = partial(gpudep.learn_network, data, algorithm=algorithm, backend="cpu")
    return {"gpudep": ours} | programs.build_r_call("bnlearn", f"{call}(data)", data)


def generate_cases(seed):
    rng = np.random.default_rng(seed)

    def draw_size(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    def make_case(title, build, **shape):
        return Case(title.format(**shape), partial(build, seed, **shape))

    for n, levels, strata, draws in [
        (draw_size(20, 100), draw_size(2, 4), 1, 10**4),
        (draw_size(2000, 20_000), draw_size(30, 100), 1, 2000),
        (draw_size(10**5, 10**6), draw_size(2, 10), 1, 10**5),
        (draw_size(1000, 4000), draw_size(2, 4), draw_size(200, 500), 2000),
    ]:
        shape = {"n": n, "shape": (levels, levels), "strata": strata, "draws": draws}
        title = (
            "`independence_test`, skewed {shape[0]}×{shape[1]}×{strata}, n={n:,}, {draws:,} draws"
        )
        yield make_case(title, workloads.build_table_test, skewed=True, **shape)
    for n, text in [
        (draw_size(20, 500), False),
        (draw_size(10**5, 10**6), False),
        (draw_size(10**4, 10**5), True),
    ]:
        title = "`dcor`, {levels} levels, n={n:,}" + text * ", text with missing values"
        yield make_case(title, build_dcor, n=n, levels=draw_size(2, 100), text=text)
    for count, levels in [(10**6, draw_size(2, 5)), (2000, draw_size(30, 100))]:
        title = "`table_dependence`, {count:,} tables of {levels}×{levels}"
        yield make_case(title, build_table_batch, count=count, levels=levels)
    for count, n, levels in [
        (draw_size(500, 2000), draw_size(50, 500), draw_size(2, 5)),
        (200, draw_size(5000, 20_000), draw_size(10, 100)),
    ]:
        shape = {"count": count, "n": n, "levels": levels}
        columns = ", {count:,} columns of {levels} levels, n={n:,}"
        yield make_case("`screen_features` on text" + columns, build_text_screen, **shape)
        yield make_case("`screen_features(fwer=True)`" + columns, workloads.build_max_t, **shape)
        yield make_case(
            "`pairwise`" + columns, workloads.build_pairwise, **shape | {"count": count // 4}
        )
    title = "`screen_pairs`, {count} columns of {levels} levels, n={n:,}"
    shape = {"count": draw_size(30, 100), "n": draw_size(500, 5000), "levels": draw_size(2, 6)}
    yield make_case(title, build_pair_screen, **shape)
    for test in ["cmh_test", "homogeneity_test", "partial_dcor_test"]:
        title = "`{test}`, {levels}×{levels}×{strata}, n={n}, 10⁴ draws"
        shape = {"n": draw_size(150, 400), "levels": draw_size(2, 8), "strata": draw_size(2, 12)}
        yield make_case(title, build_three_way, test=test, **shape)
    shape = {"n": draw_size(500, 3000), "width": draw_size(2, 30)}
    yield make_case("`continuous.dcor`, {n:,} × {width}", workloads.build_continuous, **shape)
    for n in [draw_size(20, 60), draw_size(300, 1400), draw_size(5000, 12_000)]:
        yield make_case("`kmst`, {n:,} × {width}", build_graph_test, n=n, width=draw_size(5, 100))
    title = "`edge_count_test`, {n:,} × {width}, {n_groups} groups, 10⁴ draws"
    for n in [draw_size(40, 100), draw_size(1500, 4000)]:
        yield make_case(
            title, build_graph_test, n=n, width=draw_size(5, 200), n_groups=draw_size(2, 20)
        )
    for n, genes, count in [
        (draw_size(20, 60), draw_size(5, 20), 500),
        (draw_size(100, 600), draw_size(500, 2000), 10),
        (draw_size(2000, 4000), draw_size(20, 200), 2),
    ]:
        groups = draw_size(2, min(20, n // 4))
        title = (
            "`screen_pathways`, {count} sets of {genes:,}, " + f"{groups} groups of {n // groups}"
        )
        shape = {"sizes": [n // groups] * groups, "count": count, "genes": genes}
        yield make_case(title, workloads.build_pathways, statistic="omnibus", means=True, **shape)
    shape = {"n": draw_size(50, 500), "genes": draw_size(5000, 20_000)}
    yield make_case(
        "`prepare_expression`, {n} × {genes:,}", build_preprocessing, batches=0, **shape
    )
    yield make_case(
        "`remove_batch_effects`, {n} × {genes:,}", build_preprocessing, batches=5, **shape
    )
    shape = {"n": draw_size(100, 10_000), "count": draw_size(20, 500)}
    yield make_case("`rank_correlation`, {n:,} × {count}", build_rank_correlation, **shape)
    for algorithm in ["auto", "pc", "grow-shrink", "chow-liu"] if workloads.DATA else []:
        name = rng.choice(["sachs", "insurance", "hailfinder", "hepar2", "win95pts"])
        n = draw_size(500, 10_000)
        title = f"`learn_network`, {algorithm}, {name}, n={n:,}"
        yield Case(title, partial(build_search, algorithm, name, n))
