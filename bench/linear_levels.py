"""The error rates of linear screens under the null hypothesis.

python -m bench.linear_levels [--traits N]
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit

import gpudep

NOISES = ["skewed", "binary", "scale exp(x/2)", "scale |x|"]
FEATURE_COUNT = 100
TRAITS_PER_STUDY = 100


def simulate_genotypes(rng, confounder, frequency):
    """The allele frequency follows `confounder`, and 2% of the calls are missing."""
    probabilities = expit(np.log(frequency / (1 - frequency)) + 0.7 * confounder[:, None])
    genotypes = rng.binomial(2, probabilities, (len(confounder), FEATURE_COUNT)).astype(float)
    genotypes[rng.random(genotypes.shape) < 0.02] = np.nan
    return genotypes


def simulate_traits(rng, noise, confounder, count):
    x = confounder[:, None]
    shape = len(x), count
    if noise == "binary":  # about 5% cases
        return rng.random(shape) < expit(x - 3.4)
    if noise == "skewed":
        return x + rng.lognormal(size=shape)
    scales = np.exp(x / 2) if noise == "scale exp(x/2)" else 0.3 + np.abs(x)
    return x + scales * rng.normal(size=shape)


def screen_unrelated(rng, noise, row_count, frequency, trait_count, n_resamples=999):
    covariate_count = 2 if noise == "binary" and row_count <= 100 else 10
    covariates = rng.normal(size=(row_count, covariate_count))
    genotypes = simulate_genotypes(rng, covariates[:, 0], frequency)
    traits = simulate_traits(rng, noise, covariates[:, 0], trait_count)
    options = {"fwer": True, "n_resamples": n_resamples, "rng": rng}
    return gpudep.screen_features(genotypes, traits, covariates=covariates, **options)


def screen_relatives(rng, noise, trait_count, kinship=True, row_count=400, n_resamples=999):
    """Sibships of eight, and a heritability of 0.6 from variants that are not tested."""
    families = np.arange(row_count) // 8
    parents = rng.binomial(2, 0.3, (2, row_count // 8, FEATURE_COUNT))
    genotypes = rng.binomial(1, parents[:, families] / 2).sum(axis=0)
    matrix = (np.eye(row_count) + (families[:, None] == families)) / 2
    shape = row_count, trait_count
    errors = rng.lognormal(size=shape) / 2.16 if noise == "skewed" else rng.normal(size=shape)
    traits = np.linalg.cholesky(0.6 * matrix) @ rng.normal(size=shape) + 0.4**0.5 * errors
    covariate = rng.normal(size=(row_count, 1))
    traits += 0.5 * covariate
    traits = traits > 1.84 if noise == "binary" else traits
    options = {"covariates": covariate, "fwer": True, "n_resamples": n_resamples, "rng": rng}
    return gpudep.screen_features(
        genotypes, traits, kinship=matrix if kinship else "none", **options
    )


def compute_error_ratios(tables):
    """Return rejections over nominal at 0.05, 10⁻³ and 10⁻⁴, and family-wise at 0.05."""
    pvalues = np.concatenate([table["pvalue"].dropna() for table in tables])
    minima = [table.groupby("target")["pvalue_fwer_target"].min().dropna() for table in tables]
    ratios = [(pvalues <= level).mean() / level for level in (0.05, 1e-3, 1e-4)]
    return [*ratios, (np.concatenate(minima) <= 0.05).mean() / 0.05]


def print_row(labels, screen, trait_count):
    tables = [screen(TRAITS_PER_STUDY) for _ in range(trait_count // TRAITS_PER_STUDY)]
    cells = [*labels, *(f"{ratio:.2f}" for ratio in compute_error_ratios(tables))]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traits", type=int, default=400)
    trait_count = parser.parse_args().traits
    rng = np.random.default_rng(0)
    print("| Trait | Samples | Allele frequency | 0.05 | 10⁻³ | 10⁻⁴ | Family-wise 0.05 |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for noise, row_count, frequency in product(NOISES, [100, 2000], [0.01, 0.3]):
        labels = noise.replace("|x|", "0.3 + abs(x)"), f"{row_count:,}", f"{frequency:.0%}"
        print_row(labels, partial(screen_unrelated, rng, noise, row_count, frequency), trait_count)
    for noise, kinship in [("normal", False), *product(["normal", "skewed", "binary"], [True])]:
        labels = noise, f"400 siblings, {'with' if kinship else 'no'} kinship", "30%"
        print_row(labels, partial(screen_relatives, rng, noise, kinship=kinship), trait_count)


if __name__ == "__main__":
    main()
