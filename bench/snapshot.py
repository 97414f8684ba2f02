"""Record seeded results of every public function, or check that they are still bit-identical.

    python -m bench.snapshot {record,compare} FILE [--backend cpu|cuda]

Only the public API is used, so a copy of this file also runs in an older checkout. Prose and
the backend's name are not compared, so a CPU recording also checks the GPU.
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import logging
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import gpudep
from gpudep import continuous, interop

PROSE_KEYS = {"note", "notes", "backend_reason"}
NAMES_WITHOUT_RESULTS = {"options", "write_report", "Result", "Network"}
METHODS = ["auto", "sequential", "permutation", "asymptotic"]
DISTANCE_MEASURES = ["dcov", "dcor", "u_dcov_sqr", "u_dcor_sqr"]
MEASURES = [*DISTANCE_MEASURES, "chi2", "mi"]
COMBINATIONS = ["mean", "max", "max_z"]


def make_case(function, *arguments, **grid):
    """Return a call with a list of values for each option. Every combination is run."""
    return function, arguments, grid


def generate_categorical_cases(rng):
    codes = rng.integers([2, 3, 3, 5, 2, 4], size=(120, 6))
    codes = np.where(rng.random(codes.shape) < [0, 0, 0.3, 0.75, 0, 0], codes[:, [1]], codes)
    data = pd.DataFrame(codes, columns=list("zxywuv")).mask(
        rng.random(codes.shape) < [0, 0, 0.1, 0, 0, 0.2]
    )
    x, y, z = data.x, data.y, data.z
    tables = rng.poisson(2, (3, 2, 2, 3))
    given = {"given": [None, z]}
    for function in [gpudep.dcov, gpudep.dcor]:
        yield make_case(function, x, y, missing=["omit", "level"], **given)
    yield make_case(gpudep.dependence, x, y, measure=MEASURES, combine=COMBINATIONS, **given)
    yield make_case(gpudep.table_dependence, tables, measure=MEASURES, stratified=[False, True])
    yield make_case(gpudep.pairwise, data, measure=MEASURES, **given)
    yield make_case(gpudep.partial_dcor, x, y, z)
    yield make_case(gpudep.independence_test, x, y, measure=MEASURES, method=METHODS[1:], **given)
    yield make_case(gpudep.independence_test, x, y, given=[z], combine=COMBINATIONS)
    yield make_case(gpudep.table_test, tables, method=[*METHODS, "exact"], stratified=[False, True])
    yield make_case(gpudep.table_test, 4000 + 9 * tables[0, 0], method=["permutation"])
    yield make_case(gpudep.table_test, 3 + 8 * np.eye(6, dtype=int), measure=["dcov", "mi"])
    yield make_case(gpudep.homogeneity_test, x, y, z, method=METHODS)
    yield make_case(gpudep.cmh_test, x, y, method=METHODS, **given)
    yield make_case(gpudep.partial_dcor_test, x, y, z, method=METHODS[:3])
    yield make_case(gpudep.cmh_test, x, data.w, given=[z])
    yield make_case(gpudep.partial_dcor_test, x, data.w, z)
    yield make_case(gpudep.screen_features, data, "x", method=METHODS, given=[None, "z"])
    yield make_case(gpudep.screen_features, data, "u", fwer=[True], measure=MEASURES, **given)
    linear = {"measure": ["linear"], "covariates": [None, 1], "fwer": [False, True]}
    yield make_case(gpudep.screen_features, codes[:, 1:], np.sqrt(codes[:, 0] + 1), **linear)
    yield make_case(gpudep.screen_pairs, data, method=METHODS, min_statistic=[None, 0.1])
    yield make_case(interop.score_features, codes[:, 1:], codes[:, 0])

    def run_pgmpy_test(backend):
        test = interop.PgmpyTest(data, backend=backend)
        return test("x", "y", ["z"]), test.p_value_, test.effect_size_

    def run_causal_learn_test(backend):
        from causallearn.utils.cit import CIT

        return CIT(codes, interop.causal_learn_test(backend=backend))(1, 2, [0])

    yield make_case(label_wrapper(interop.PgmpyTest, run_pgmpy_test))
    yield make_case(label_wrapper(interop.causal_learn_test, run_causal_learn_test))


def generate_continuous_cases(rng):
    for shape in [(40,), (40, 2)]:
        x, noise, z = rng.normal(size=(3, *shape)).round(2)
        y = x + noise
        x[0] = np.nan
        given = {"given": [None, np.arange(40) % 2]}
        for name in DISTANCE_MEASURES:
            yield make_case(getattr(continuous, name), x, y, **given)
        for function in [continuous.partial_dcov, continuous.partial_dcor]:
            yield make_case(function, x, y, z)
        test = continuous.independence_test
        table = np.column_stack([x, y, z])
        yield make_case(continuous.pairwise, table, measure=DISTANCE_MEASURES, **given)
        yield make_case(continuous.screen_pairs, table, n_resamples=[200], **given)
        yield make_case(test, x, z, measure=DISTANCE_MEASURES, method=METHODS[1:], **given)
        yield make_case(test, x, y, n_resamples=[50], **given)
        yield make_case(test, x[:8], y[:8], method=["exact"])
        yield make_case(
            continuous.partial_dcor_test, x, y, z, approximate=[True], method=METHODS[:3]
        )


def generate_custom_cases(rng):
    def sum_cases(data, labels, xp):
        return data.T @ labels.T

    data = rng.integers(9, size=(30, 4)).astype(float)
    options = {"given": [None, np.arange(30) % 3], "n_resamples": [500]}
    yield make_case(gpudep.screen_statistic, data, np.arange(30) % 2, sum_cases, **options)
    yield make_case(gpudep.screen_statistic, data[:8], np.arange(8) % 2, sum_cases)


def generate_pathway_cases(rng):
    groups = np.repeat(list("abc"), 12)
    batches = np.arange(36) % 2
    expression = pd.DataFrame(rng.normal(8, size=(36, 24)).round(1)).add_prefix("G")
    expression.loc[groups == "c", ["G0", "G1", "G2"]] += 2
    points = expression.to_numpy()[:, :4].copy()
    expression.iloc[3, 5] = np.nan
    gene_sets = {f"set{i}": list(expression.columns[8 * i : 8 * i + 3 + i]) for i in range(3)}
    statistics = ["omnibus", "within", "abs", "abs_z", "squared", "between", "all", "sum"]
    given = {"given": [None, batches]}
    yield make_case(gpudep.kmst, points, metric=["euclidean", "manhattan", "correlation"])
    test = gpudep.edge_count_test
    yield make_case(test, points, groups, statistic=statistics, method=["permutation"], **given)
    yield make_case(test, points, groups, method=METHODS)
    yield make_case(test, points[::4], groups[::4], 1, method=["exact"])
    screen = gpudep.screen_pathways, expression, groups, gene_sets
    yield make_case(*screen, **given)
    yield make_case(*screen, method=["sequential"], scale=["sd", "rank"], contrasts=["adjacent"])
    yield make_case(*screen, select=[0.5], n_resamples=[30], statistic=statistics[:2])
    yield make_case(gpudep.explain_pathway, expression, groups, gene_sets["set0"], **given)
    yield make_case(gpudep.score_pathways, expression, gene_sets, scale=["soft", "rank"])
    gene_map = {gene: f"S{index // 2}" for index, gene in enumerate(expression)}
    yield make_case(gpudep.prepare_expression, expression, gene_map=[None, gene_map], log=[True])
    yield make_case(gpudep.prepare_groups, ["IA", "IB", "IIIC", "II"], merge=[None, "stages"])
    yield make_case(gpudep.remove_batch_effects, expression, batches)


def generate_network_cases(rng):
    values = rng.normal(size=(300, 6))
    for child, parents in [(2, [0, 1]), (3, [2]), (4, [1, 3])]:
        values[:, child] += values[:, parents].sum(axis=1)
    numeric = pd.DataFrame(values, columns=list("abcdef"))
    codes = numeric.apply(pd.qcut, q=3, labels=False)
    learn = gpudep.learn_network
    algorithms = [
        "order-search",
        "pc",
        "sgs",
        "grow-shrink",
        "cheng-bell-liu",
        "borgelt",
        "chow-liu",
    ]
    yield make_case(learn, codes, algorithm=algorithms)
    yield make_case(learn, codes.mask(rng.random(codes.shape) < 0.05), algorithm=algorithms[:2])
    yield make_case(learn, codes, measure=MEASURES, threshold=[None, 0.1])
    yield make_case(learn, codes, method=["permutation"])
    yield make_case(learn, codes, bootstrap=[3], required=[[("a", "f")]], algorithm=algorithms[:2])
    yield make_case(learn, numeric, algorithm=[*algorithms[:2], "rank-pc", "copula-grow-shrink"])
    yield make_case(learn, numeric, algorithm=["pc"], measure=["spearman", "pearson"])
    yield make_case(gpudep.rank_correlation, numeric)
    yield make_case(gpudep.compare_networks, [("a", "c")], [("c", "a"), ("b", "c")])

    def sample_fitted_network():
        learn(codes, backend="cpu").fit(codes).write("fitted.bif")
        network = gpudep.read_network("fitted.bif")
        sample = network.sample(50, rng=0)
        return sample, network.log_likelihood(sample)

    yield make_case(label_wrapper(gpudep.read_network, sample_fitted_network))


def generate_file_cases(rng):
    """Write the input files to the working directory."""
    from bed_reader import to_bed

    table = pd.DataFrame(rng.integers(3, size=(8, 3)), columns=["A1", "B2", "C3"])
    table.to_parquet("table.parquet")
    to_bed("calls.bed", table.to_numpy(np.int8, copy=True))
    (table.T / 7).add_prefix("s").to_csv("expression.tsv", sep="\t")
    Path("sets.gmt").write_text("first\t\tA1\tB2\nsecond\t\tC3\n")
    Path("map.csv").write_text("probe,symbol\np1,A1\np2,B2\n")
    Path("labels.cls").write_text("4 2 1\n# a b\na a b b\n")
    yield make_case(gpudep.write_table, table / 7, "table.csv")
    yield make_case(gpudep.read_table, "table.csv")
    yield make_case(gpudep.read_expression, "expression.tsv")
    yield make_case(gpudep.read_gene_sets, "sets.gmt")
    yield make_case(gpudep.read_gene_map, "map.csv")
    yield make_case(gpudep.read_labels, "labels.cls")
    target = np.arange(8) % 2
    for read, path in [
        (gpudep.read_plink, "calls.bed"),
        (gpudep.read_genotypes, "calls.bed"),
        (gpudep.read_parquet_columns, "table.parquet"),
    ]:

        def screen_file(backend, read=read, path=path):
            return gpudep.screen_features(read(path), target, rng=0, backend=backend)

        yield make_case(label_wrapper(read, screen_file))


def get_qualified_name(function):
    return "continuous." * (".continuous." in function.__module__) + function.__name__


def label_wrapper(public_function, wrapper):
    """Name `wrapper` after the public function whose result it converts to comparable values."""
    wrapper.__name__ = public_function.__name__
    return wrapper


def flatten_result(value, path):
    """Yield (path, text) for each leaf. The `repr` of a float identifies its bits."""
    if isinstance(value, pd.DataFrame):
        value = {"index": value.index, "attrs": value.attrs, **dict(value.items())}
    elif isinstance(value, pd.Series):
        value = list(value.items()) if value.index.dtype.kind != "i" else value.to_numpy()
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        names += ["separating_sets"] * isinstance(value, gpudep.Network)
        value = {name: getattr(value, name) for name in names}
    elif isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in PROSE_KEYS:
                yield from flatten_result(item, f"{path}/{key}")
    else:
        yield path, repr(value.tolist() if hasattr(value, "tolist") else value)


def compute_snapshot(backend):
    defaults = {"backend": backend, "rng": 1, "n_resamples": 300}
    snapshot = {}
    uncovered = {
        get_qualified_name(member)
        for module in [gpudep, continuous, interop]
        for name in set(module.__all__) - NAMES_WITHOUT_RESULTS
        if callable(member := getattr(module, name))
        and not (inspect.isclass(member) and issubclass(member, Exception))
    }
    for generate_cases in [
        generate_categorical_cases,
        generate_continuous_cases,
        generate_custom_cases,
        generate_pathway_cases,
        generate_network_cases,
        generate_file_cases,
    ]:
        for index, (function, arguments, grid) in enumerate(
            generate_cases(np.random.default_rng(0))
        ):
            name = get_qualified_name(function)
            uncovered.discard(name)
            accepted = defaults.keys() & inspect.signature(function).parameters
            if function is gpudep.learn_network and "method" not in grid:
                accepted.remove("n_resamples")
            for values in product(*grid.values()):
                options = dict(zip(grid, values, strict=True))
                label = ", ".join(
                    f"{key}={value if np.isscalar(value) else type(value).__name__}"
                    for key, value in options.items()
                )
                result = function(*arguments, **{key: defaults[key] for key in accepted} | options)
                snapshot.update(flatten_result(result, f"{name}#{index}({label})"))
    if uncovered:
        raise SystemExit(f"Add a case to bench/snapshot.py for: {', '.join(sorted(uncovered))}.")
    return snapshot


def compare_snapshots(expected, actual):
    """Print added and changed values, and return the number that changed or disappeared."""
    for path in sorted(actual.keys() - expected.keys()):
        print(f"added: {path}")
    paths = [path for path in expected if not path.endswith("/backend")]
    changed = [path for path in paths if actual.get(path) != expected[path]]
    for path in changed:
        print(f"CHANGED: {path}\n  expected {expected[path]}\n  actual   {actual.get(path)}")
    print(f"{len(changed)} of {len(paths)} values changed.")
    return len(changed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with contextlib.ExitStack() as stack:
        if options.backend == "cuda":
            from tests import cuda_emulator

            if not cuda_emulator.is_gpu_available():
                stack.enter_context(cuda_emulator.emulate_device())
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        snapshot = compute_snapshot(options.backend)
    if options.action == "record":
        options.file.write_text(json.dumps(snapshot, indent=0))
    elif compare_snapshots(json.loads(options.file.read_text()), snapshot):
        sys.exit(1)


if __name__ == "__main__":
    main()
