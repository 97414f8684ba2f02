"""What genotypes must be adjusted for: sex on chromosomes X and Y, and relatives."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError, format_count, log
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.analysis import ADJUSTMENT
from gpudep.linear.cohort import Cohort
from gpudep.linear.kinship import (
    ALL_CHROMOSOMES,
    FixedKinship,
    GenotypeKinship,
    Kinship,
    estimate_relatedness,
)
from gpudep.linear.models import MAX_EXPLICIT_STRATA
from gpudep.linear.variables import Variables

_MIN_CHECKED_VARIANTS = 1000
_MAX_UNRELATED_EXCESS = 0.1
_MAX_DEFAULT_KINSHIP_SAMPLES = 5000  # Beyond this it takes too long to start unrequested.
_MAX_CHROMOSOMES = 40  # Each costs an eigendecomposition, so more contigs are left out in groups.


def get_variants(source: ColumnSource) -> pd.DataFrame | None:
    """Return the variants of a genotype file, for the features of `source`."""
    variants = (
        None if isinstance(source.data, pd.DataFrame) else getattr(source.data, "variants", None)
    )
    return None if variants is None else variants.iloc[source.positions]


def open_genome(source: ColumnSource, kinship: Any) -> ColumnSource:
    """Return the variants from which relatedness is estimated.

    Those of one region are too few to show relatives, and a kinship of them absorbs the signal.
    """
    is_estimated = kinship is None or (isinstance(kinship, str) and kinship == "auto")
    if not is_estimated or get_variants(source) is None:
        return source
    genotypes = source.data.select_all_regions()
    if genotypes is source.data:
        return source
    log.info(
        "Relatedness is estimated from all regions of the file; "
        + Hint("{kinship} skips that.", kinship="none")
    )
    return ColumnSource(genotypes, source.missing)


def list_adjustments(source: ColumnSource, genome: ColumnSource) -> np.ndarray:
    """Return each feature's `ADJUSTMENT`, as if the kinship came from `genome`."""
    adjustments = np.zeros(len(source), ADJUSTMENT)
    if (variants := get_variants(source)) is not None:
        names = pd.Index(genome.data.variants["chromosome"].unique())
        adjustments["chromosome"] = names.get_indexer(variants["chromosome"]) % _MAX_CHROMOSOMES
        adjustments["uses_sex"] = source.data.sex_linked[source.positions]
        adjustments["chromosome"][adjustments["uses_sex"]] = ALL_CHROMOSOMES
    return adjustments


def find_sex(
    source: ColumnSource, variables: Variables, is_linked: np.ndarray
) -> np.ndarray | None:
    """Return the sex to add as a covariate on X and Y, or None if that is not needed."""
    if not is_linked.any() or "sex" in map(str.casefold, variables.role_names):
        return None
    sex = source.data.samples["sex"].to_numpy(float, na_value=np.nan)
    if np.isnan(sex[variables.find_complete_samples()]).all():
        raise InputError(
            "Variants on chromosomes X and Y must be adjusted for sex, but no sample has one.",
            hint=Hint("Name a column called sex in {covariates}, or omit these variants."),
        )
    log.info(f"Adjusted {format_count(is_linked.sum(), 'variant')} on X or Y for sex.")
    return sex


def choose_kinship(
    kinship: Any, source: ColumnSource, cohort: Cohort, is_used: np.ndarray
) -> Kinship | None:
    """Resolve the argument `kinship`. By default, it is "auto" if the samples are related."""
    adjustments = list_adjustments(source, source)
    chromosomes = adjustments["chromosome"]
    is_autosomal = ~adjustments["uses_sex"]
    can_leave_out = len(np.unique(chromosomes[is_autosomal])) > 1
    if kinship is None:
        excess = _check_relatedness(source, chromosomes, is_autosomal, cohort)
        if excess <= _MAX_UNRELATED_EXCESS:
            return None
        finding = (
            "The genotypes show related samples, or structure that the covariates leave: a "
            f"heritable target's χ² could be inflated {1 + excess:.2g} times. "
        )
        is_small = source.rows.n <= _MAX_DEFAULT_KINSHIP_SAMPLES
        if not can_leave_out:
            raise InputError(
                finding + "On one chromosome, linkage can look the same.",
                hint=Hint("Give a genome-wide matrix in {kinship}, ")
                + Hint("or use {kinship} if the samples are unrelated.", kinship="none"),
            )
        if not is_small or len(cohort.projection.stratum_weights) > MAX_EXPLICIT_STRATA:
            raise InputError(
                finding.rstrip(),
                hint=Hint("Add principal components to {covariates}, or adjust with ")
                + Hint("{kinship}. ", kinship="auto")
                + Hint("{kinship} skips this check.", kinship="none"),
            )
        log.info(
            finding
            + Hint("The screen uses {kinship}; ", kinship="auto")
            + Hint("{kinship} overrides that.", kinship="none")
        )
        kinship = "auto"
    if isinstance(kinship, str) and kinship == "none":
        return None
    limits.KINSHIP_SAMPLES.check(source.rows.n)
    if not isinstance(kinship, str):
        return FixedKinship(kinship, source, is_used)
    if kinship != "auto":
        raise InputError(
            f"must be 'auto', 'none' or a matrix, not {kinship!r}.", parameter="kinship"
        )
    if not can_leave_out:
        log.info("There is no other chromosome, so the kinship includes the tested features.")
    return GenotypeKinship(source, chromosomes, is_autosomal)


def _check_relatedness(
    source: ColumnSource, chromosomes: np.ndarray, is_autosomal: np.ndarray, cohort: Cohort
) -> float:
    features = np.flatnonzero(is_autosomal)
    if get_variants(source) is None or len(source) < _MIN_CHECKED_VARIANTS or len(features) < 3:
        return 0.0
    features = features[np.argsort(chromosomes[features], kind="stable")]
    starts = np.flatnonzero(np.diff(chromosomes[features])) + 1
    third = len(features) // 3
    feature_sets = [features[:third], features[-third:]]
    if len(starts := starts[(starts >= third) & (starts <= 2 * third)]):
        feature_sets = np.split(features, [starts[len(starts) // 2]])
    return estimate_relatedness(source, feature_sets, cohort.samples, cohort.projection)
