"""Small simulated tables, and learned graphs in a form that is easy to compare."""

import numpy as np
import pandas as pd

COLLIDER = {("a", "c", True), ("b", "c", True), ("c", "d", True)}


def simulate_collider(n=2000, seed=0, continuous=False):
    """a → c ← b, c → d."""
    rng = np.random.default_rng(seed)
    if continuous:
        a, b, first, second = rng.normal(size=(4, n))
        return pd.DataFrame({"a": a, "b": b, "c": a + b + first, "d": a + b + first + second})
    a, b = rng.integers(2, size=(2, n))
    c = np.where(rng.random(n) < 0.8, a + b, rng.integers(3, size=n))
    d = np.where(rng.random(n) < 0.7, c, rng.integers(3, size=n))
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d})


def get_edge_set(network):
    return set(network.edges[["source", "target", "directed"]].itertuples(index=False, name=None))


def get_skeleton(network):
    return {tuple(sorted(edge[:2])) for edge in get_edge_set(network)}


MIXED_EDGES = {
    ("dose", "level", True),
    ("site", "level", True),
    ("level", "cured", True),
    ("level", "grade", True),
    ("cured", "visits", True),
}


def simulate_mixed(n, seed=0):
    """Return decimals, text, booleans, ordered categories and counts, with `MIXED_EDGES`."""
    rng = np.random.default_rng(seed)
    dose, site = rng.exponential(size=n), rng.integers(3, size=n)
    level = dose + np.array([0, 1.5, -1])[site] + rng.normal(size=n)
    cured = level + rng.logistic(size=n) > 1
    grade = np.argmax(np.outer(level - 1, range(4)) / 2 + rng.gumbel(size=(n, 4)), axis=1)
    return pd.DataFrame(
        {
            "dose": dose,
            "site": np.array(list("abc"))[site],
            "level": level,
            "cured": cured,
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high", "top"], ordered=True),
            "visits": rng.poisson(3 + 4 * cured),
        }
    )
