import numpy as np
import pandas as pd
import pytest

import gpudep

FLAGS = "--method permutation --permutations 99 --seed 0"
DRAWS = {"method": "permutation", "n_resamples": 99, "rng": 0}


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    columns = {"group": rng.choice(list("abc"), 60), "age": rng.integers(18, 80, 60)}
    table = pd.DataFrame(columns | {"dose": rng.integers(40, size=60) / 4})
    table.to_csv("numbers.csv", index=False)
    table.to_parquet("numbers.parquet")
    return table


@pytest.mark.parametrize("path", ["numbers.csv", "numbers.parquet"])
def test_continuous_pairs_equal_the_python_calls(run, table, path):
    command = f"pairs {path} --continuous --given group"
    expected = gpudep.continuous.screen_pairs(table, given="group", **DRAWS)
    assert run(f"{command} {FLAGS}").table.pvalue.tolist() == expected.pvalue.tolist()
    matrix = run(f"{command} --matrix").table
    assert matrix.dose[0] == pytest.approx(expected.statistic[0])
    assert "leave out --continuous" in " ".join(run(f"pairs {path} --continuous").err.split())


@pytest.mark.parametrize("path", ["numbers.csv", "numbers.parquet"])
def test_mixed_table_names_the_test_of_each_row(run, table, path):
    pairs = run(f"pairs {path} --numeric age {FLAGS} --plot pairs.png").table
    assert sorted(pairs.test) == ["kruskal_wallis", "kruskal_wallis", "spearman"]
    features = run(f"screen {path} --target group --numeric age --fwer {FLAGS}").table
    assert features.test.tolist() == ["kruskal_wallis"] * 2
    features = run(f"screen {path} --target age --numeric age {FLAGS}").table
    assert sorted(features.test) == ["kruskal_wallis", "linear"]
