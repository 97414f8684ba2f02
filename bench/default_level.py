"""The null rejection rate of default screens: python -m bench.default_level [--features N]"""

import argparse

import numpy as np

import gpudep

LEVELS = (0.05, 1e-3, 1e-4)
BLOCK_SIZE = 20_000  # features
# (feature levels, target levels, strata, rows)
DESIGNS = [(3, 2, 1, 500), (3, 3, 1, 500), (3, 2, 2, 500), (4, 3, 1, 500)]


def screen_null_block(rng, level_count, target_level_count, stratum_count, row_count):
    """Both variables are skewed and depend on the stratum, and 5% of the values are missing."""
    strata = rng.integers(stratum_count, size=row_count)
    target = rng.binomial(target_level_count - 1, 0.35 + 0.3 * strata)
    frequencies = rng.uniform(0.35, 0.5, (BLOCK_SIZE, 1)) + 0.2 * strata
    shape = BLOCK_SIZE, row_count
    features = np.zeros(shape, np.float32)
    for _ in range(level_count - 1):
        features += rng.random(shape, np.float32) < frequencies
    features[rng.random(shape, np.float32) < 0.05] = np.nan
    return gpudep.screen_features(features.T, target, given=strata, rng=rng).pvalue.to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=300_000)
    block_count = max(1, parser.parse_args().features // BLOCK_SIZE)
    rng = np.random.default_rng(0)
    print(f"| Tables | {' | '.join(map(str, LEVELS))} |\n|---|{'--:|' * len(LEVELS)}")
    for design in DESIGNS:
        pvalues = np.concatenate([screen_null_block(rng, *design) for _ in range(block_count)])
        ratios = " | ".join(f"{np.mean(pvalues <= level) / level:.2f}" for level in LEVELS)
        print("| {}×{}×{} |".format(*design), ratios, "|", flush=True)


if __name__ == "__main__":
    main()
