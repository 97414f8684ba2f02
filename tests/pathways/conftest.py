from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest


class Study(NamedTuple):
    expression: pd.DataFrame
    groups: pd.Series
    gene_sets: dict


@pytest.fixture
def study():
    """Three stages. In stage III the set "shifted" is higher and the set "wider" varies more."""
    samples, genes = [f"s{i}" for i in range(60)], [f"G{i}" for i in range(60)]
    groups = pd.Series(np.repeat(["II", "III", "I"], 20), samples)
    values = np.random.default_rng(0).normal(size=(60, 60))
    values[20:40, :4] += 2
    values[20:40, 10:20] *= 2.5
    names = ["shifted", "wider", "null1", "null2", "null3", "null4"]
    gene_sets = {name: genes[10 * i : 10 * i + 10] for i, name in enumerate(names)}
    return Study(pd.DataFrame(values, samples, genes), groups, gene_sets)
