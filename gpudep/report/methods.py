"""The methods paragraph, written from the options that a result records."""

from typing import Any

import pandas as pd

from gpudep import __version__
from gpudep.backends.types import Kind, Pooling
from gpudep.categorical.measures import DEFINITIONS
from gpudep.errors import format_count
from gpudep.networks.network import Network
from gpudep.pathways.notes import format_terms
from gpudep.plot.tables import get_bound_mask
from gpudep.resampling.stopping import STOPPING_EXCEEDANCES

_SCALES = {
    "soft": "Each gene was divided by its standard deviation plus the median standard deviation "
    "of the varying genes in its matrix.",
    "sd": "Each gene was divided by its standard deviation.",
    "rank": "Each gene's values were replaced by their ranks.",
    "none": "Genes were not rescaled.",
}
_WITHIN = "edge counts within groups from their null means"
_STATISTICS = {
    "omnibus": "Four statistics were computed: the weighted count of edges within groups, and the "
    "between-group sums of squares of the graph's degrees, of the genes' values, and of their sum. "
    "Their p-values were combined by Simes's rule.",
    "within": f"The statistic was the squared Mahalanobis distance of the {_WITHIN}.",
    "between": "The statistic was the squared Mahalanobis distance of the edge counts between "
    "groups from their null means.",
    "all": "The statistic was the squared Mahalanobis distance of the edge counts within and "
    "between groups from their null means.",
    "sum": "The statistic was the sum of the squared Mahalanobis distances, from their null "
    "means, of the edge counts within groups and of those between groups.",
    "abs": f"The statistic was the sum of the absolute deviations of the {_WITHIN}.",
    "abs_z": f"The statistic was the sum of the standardised absolute deviations of the {_WITHIN}.",
    "squared": f"The statistic was the sum of the squared deviations of the {_WITHIN}.",
}
_REGRESSION = (
    "Four statistics were computed: the sum over the edges of the product of the {0} at their "
    "ends, and the sums of squares that the {0} explained in the graph's degrees, in the genes' "
    "values, and in their sum. Their p-values were combined by Simes's rule."
)
_ROTATION = (
    "With too few arrangements for permutations, {} used rotation, which assumes normal errors: "
    "exact p-values for the explained sums of squares of the genes' values and of their sum, "
    "combined by Simes's rule, also over pairs of groups. Unless two groups were of equal size, "
    "the larger p-value under equal and under estimated variances of the groups was used."
)
_OUTCOMES = {
    "numeric": "The outcome was replaced by the normal scores of its ranks.",
    "survival": "The outcome was the martingale residual of the Nelson-Aalen hazard, so a positive "
    "effect means higher values at a higher hazard.",
}
_CONTRASTS = {
    "adjacent": "Each pair of adjacent groups",
    "all": "Each pair of groups",
    "rest": "Each group against the rest",
}
_COMBINATIONS = {"mean": "weighted mean", "max": "maximum", "max_z": "standardised maximum"}
_ALGORITHMS = {
    "order-search": "simulated annealing over orders of the variables",
    "chow-liu": "the Chow-Liu algorithm",
    "cheng-bell-liu": "the Cheng-Bell-Liu algorithm",
    "borgelt": "Borgelt's search for the moral graph",
    "sgs": "the SGS algorithm",
    "pc": "the PC algorithm",
    "grow-shrink": "the Grow-Shrink algorithm",
    "rank-pc": "the Rank PC algorithm",
    "copula-grow-shrink": "the Copula Grow-Shrink algorithm",
}
_CORRELATIONS = {
    "pearson": "Pearson's correlations",
    "spearman": "Spearman's correlations r, transformed to 2 sin(πr/6)",
    "normal-scores": "the correlations of normal scores",
}
_KINSHIPS = {
    "auto": "a kinship matrix from the variants of the other chromosomes, if there were any",
    "matrix": "a supplied kinship matrix",
}
_MAX_T = (
    "Family-wise p-values came from Westfall and Young's single-step max-T procedure, "
    "on standardized statistics, with the same permutations for all features."
)
_STOPPING = f"A test stopped at the first of a fixed series of B with b ≥ {STOPPING_EXCEEDANCES}."
_BOUNDS = "P-values too small to resolve are given as upper bounds."
_ADJUSTED = "were adjusted by the Benjamini-Hochberg procedure"
_MIXED_TESTS = {
    "dcor": "distance correlation",
    "cmh": "the Cochran-Mantel-Haenszel test",
    "linear": "linear regression",
    "spearman": "Spearman's correlation",
    "kruskal_wallis": "the Kruskal-Wallis test",
}


def describe_pathways(table: pd.DataFrame) -> str:
    attrs = table.attrs
    options = attrs["options"]
    select = options["select"]
    sizes = table.loc[table["pvalue"].notna(), "n_genes"]
    covariates = attrs.get("covariates")
    draw_count = attrs.get("n_competitive_draws")
    return _join_sentences(
        f"With gpudep {__version__}, we tested {format_count(len(sizes), 'gene set')} for "
        f"{_describe_hypothesis(table)}.",
        _OUTCOMES.get(attrs.get("outcome", "")),
        len(sizes) and f"The sets had {sizes.min():,} to {sizes.max():,} genes in the data.",
        len(attrs["layers"]) > 1
        and f"A set's variables were pooled over the layers {', '.join(attrs['layers'])}.",
        attrs.get("n_subjects")
        and f"The independent units were {attrs['n_subjects']:,} subjects. A subject's rows in one "
        "group were summed if they were read counts, and averaged otherwise.",
        attrs.get("paired") and "A subject that was in several groups formed its own stratum.",
        attrs.get("n_incomplete_pairs")
        and f"Incomplete pairs ({attrs['n_incomplete_pairs']:,}) were left out.",
        bool(attrs.get("normalized_layers"))
        and "Read counts were thinned binomially to a common library size, estimated by the "
        "trimmed mean of M-values (TMM), and converted to log2 counts per million; genes with too "
        "few reads were dropped.",
        attrs["n_filled"]
        and f"Missing values ({attrs['n_filled']:,}) were replaced by random draws from their "
        "gene, after further values had been masked to give all groups the same rates.",
        attrs.get("has_batches")
        and "Each gene's median and standard deviation were matched between batches, which then "
        "served as strata.",
        attrs["n_strata"] > 1 and f"Samples were compared within {attrs['n_strata']:,} strata.",
        covariates and f"Genes were adjusted by linear regression for {format_terms(covariates)}.",
        _SCALES[options["scale"]],
        select
        and f"Only variables with p ≤ {select:g} in an F test between the groups were kept, and "
        "this selection was repeated in every permutation.",
        _describe_pathway_tests(table),
        f"{_CONTRASTS[options['contrasts']]} was tested in the same way on its own samples, and "
        f"the p-values of all sets and comparisons {_ADJUSTED} as one family."
        if attrs["contrasts"]
        else f"P-values {_ADJUSTED}.",
        draw_count
        and "Competitive p-values compared the mean magnitude of a set's gene statistics with that "
        f"of all genes, in up to {draw_count:,} draws, and were not adjusted.",
        "is_representative" in table
        and bool(table["is_representative"].any())
        and "In order of significance, a set at a false discovery rate of 5% started a cluster "
        "unless most of its signal lay in the genes of sets that had started one.",
    )


def _describe_hypothesis(table: pd.DataFrame) -> str:
    attrs = table.attrs
    distribution = "the joint distribution of their genes"
    if groups := "; ".join(f"{name}, n = {n:,}" for name, n in attrs["groups"].items()):
        return f"a difference in {distribution} between groups ({groups})"
    size = f"n = {table['n'].max():,}"
    if attrs["outcome"] == "numeric":
        return f"dependence of {distribution} on a numeric outcome ({size})"
    events = format_count(attrs["n_events"], "event")
    return f"an association of {distribution} with survival ({size}; {events})"


def _describe_pathway_tests(table: pd.DataFrame) -> str:
    attrs = table.attrs
    options = attrs["options"]
    k = options["k"]
    graph = f"the union of {k} successive minimum spanning trees ({k}-MST)"
    graph = graph if k > 1 else "a minimum spanning tree"
    rotated = attrs.get("rotated", [])
    if "overall" in rotated:
        return _join_sentences(
            _ROTATION.format("the tests"),
            table["pvalue_edges"].notna().any()
            and "The edge count within groups and the spread of the degrees, on "
            f"{graph}, added two p-values from all permutations.",
        )
    distance = "Euclidean distance"
    statistics = _STATISTICS[options["statistic"]]
    labels = "group labels"
    if not attrs["groups"]:
        labels = "outcome"
    if is_adjusted := bool(attrs.get("covariates")):
        labels = "residuals of the " + labels
        distance += " between studentised residuals, corrected for their null correlation"
    if is_adjusted or not attrs["groups"]:
        statistics = _REGRESSION.format(labels)
    limit = "the χ² limit"
    limit += "s of its two parts, with Bonferroni's correction" * (options["statistic"] == "sum")
    return _join_sentences(
        f"For each set, the samples were joined by {graph} under {distance}.",
        statistics,
        _describe_pvalues(table, labels, limit),
        is_adjusted
        and "Residuals were permuted within up to four quantile groups of the values fitted by the "
        "covariates, and regressed on the covariates again in each draw (Dekker's method).",
        rotated and _ROTATION.format(", ".join(name.replace("_vs_", " vs ") for name in rotated)),
    )


def describe_features(table: pd.DataFrame) -> str:
    options = table.attrs["options"]
    stratum_count = table.attrs["n_strata"]
    if "test" in table:
        return _describe_mixed(table)
    measure = options["measure"]
    if measure == "linear":
        return _describe_linear(table)
    combine = options["combine"]
    uses_cmh = table.attrs.get("statistic") == "cmh"
    definition = DEFINITIONS[measure]
    by_distance = definition.kind in (Kind.SQUARES, Kind.U_SQUARES) and not uses_cmh
    name = "the Cochran-Mantel-Haenszel statistic" if uses_cmh else definition.display_name
    is_sum = (definition.pooling, combine) == (Pooling.SUM, "mean")
    pooled = "sum" if is_sum else _COMBINATIONS[combine]
    limit = "a three-moment fit to the U-centred statistic" if by_distance else "the χ² limit"
    return _join_sentences(
        f"With gpudep {__version__}, we tested "
        f"{format_count(table['pvalue'].count(), 'categorical feature')} for independence of the "
        f"target{' within strata' * (stratum_count > 1)}, in up to {table['n'].max():,} samples.",
        f"Dependence was measured by {name}{' under the 0/1 metric' * by_distance}.",
        stratum_count > 1 and not uses_cmh and f"The statistic was its {pooled} over the strata.",
        stratum_count == 1 and combine == "max_z" and "It was standardised by its null moments.",
        options["missing"] == "omit" and "Each test used the samples that were complete for it.",
        options["missing"] == "level" and "A missing value counted as a category of its own.",
        _describe_pvalues(table, "target", limit),
        f"P-values {_ADJUSTED}.",
        options["fwer"] and _MAX_T,
    )


def _describe_mixed(table: pd.DataFrame) -> str:
    options = table.attrs["options"]
    counts = table.dropna(subset="pvalue")["test"].value_counts()
    tests = "; ".join(
        f"{_MIXED_TESTS[name]} for {format_count(count, 'feature')}"
        for name, count in counts.items()
    )
    within = " within strata" * (table.attrs["n_strata"] > 1)
    is_asymptotic = options["method"] == "asymptotic"
    return _join_sentences(
        f"With gpudep {__version__}, we tested each feature against the target{within}, in up to "
        f"{table['n'].max():,} samples, with a test that fits their types: {tests}.",
        is_asymptotic and "P-values came from large-sample distributions.",
        not is_asymptotic
        and f"P-values were those of permutation tests (seed {table.attrs['seed']}), computed as "
        "the column method states.",
        f"P-values {_ADJUSTED}.",
        options["fwer"]
        and "Family-wise p-values came from max-T within each kind of test, or from Bonferroni's "
        "method for Kruskal-Wallis tests. The kinds shared the level in proportion to their sizes.",
    )


def _describe_linear(table: pd.DataFrame) -> str:
    attrs = table.attrs
    options = attrs["options"]
    unit = attrs.get("unit", "feature")
    tested = format_count(table["pvalue"].count(), unit)
    subject = {
        "feature": f"{tested} for a linear association with the target",
        "test": f"each feature against {attrs['n_targets']:,} targets in a linear model ({tested})",
        "set": f"{tested} of features for a linear association with the target",
        "target": f"{tested} against the variants within {options.get('window', 0):,} base pairs",
    }[unit]
    binary_count = len(attrs["case_levels"])
    has_logistic = binary_count and not attrs["kinship"]
    has_linear = attrs["kinship"] or binary_count < attrs["n_targets"]
    within = " within strata" * (attrs["n_strata"] > 1)
    is_resampled = options["method"] != "asymptotic"
    return _join_sentences(
        f"With gpudep {__version__}, we tested {subject}, in up to {table['n'].max():,} samples.",
        attrs["covariates"] and f"The covariates were {', '.join(attrs['covariates'])}.",
        within and "Each stratum had its own intercept.",
        attrs["adjusted_for_sex"] and "On chromosomes X and Y, sex was a covariate.",
        "A feature's missing values were replaced by their least-squares fit on the covariates.",
        attrs["kinship"]
        and "Relatedness was modelled by a linear mixed model, fitted by restricted maximum "
        f"likelihood, with {_KINSHIPS[attrs['kinship']]}. Features and residuals were whitened.",
        has_linear
        and f"Effects were estimated by {'generalised ' * bool(attrs['kinship'])}least squares. "
        "Where the residuals' scale followed the covariates, the test allowed for a fitted scale.",
        attrs["kinship"]
        and binary_count
        and "Effects on a binary target were divided by its variance, to approximate log odds.",
        has_linear
        and is_resampled
        and f"Residuals of a Huber regression were permuted{within} (Freedman-Lane).",
        has_logistic
        and "A binary target had a score test, and log odds ratios from logistic regression (with "
        "Firth's penalty under separation, and in one step for many or small strata).",
        has_logistic
        and is_resampled
        and "Its cases were redrawn from a Firth logistic fit on the covariates, keeping their "
        f"number{within}.",
        unit == "set"
        and "A set's p-value is twice the smaller of those of its largest score and its sum of "
        "squared scores.",
        unit == "target" and "The statistic was the largest standardized score in the window.",
        _describe_linear_pvalues(table),
        f"P-values {_ADJUSTED}.",
        options["fwer"] and _MAX_T,
        attrs.get("inflation", 0) > 0 and f"The genomic inflation was {attrs['inflation']:.3f}.",
    )


def _describe_linear_pvalues(table: pd.DataFrame) -> str:
    options = table.attrs["options"]
    if options["method"] == "asymptotic":
        return "P-values came from the t distribution, or the normal one for a score test."
    if options["method"] == "exact":
        return "P-values were exact, from all arrangements."
    is_sequential = options["method"] != "permutation" and not options["fwer"]
    return _join_sentences(
        f"Two-sided p-values came from {'up to ' * is_sequential}{options['n_resamples']:,} draws "
        f"(seed {table.attrs['seed']}), as (1 + b) / (1 + B) when b of B equalled or exceeded the "
        "observed statistic.",
        is_sequential and _STOPPING,
        table["method"].isin(["saddlepoint", "exact"]).any()
        and "Where b stayed small, the p-value came from a double saddlepoint approximation or "
        "from enumeration instead.",
        get_bound_mask(table).any() and _BOUNDS,
    )


def _describe_pvalues(table: pd.DataFrame, labels: str, limit: str) -> str:
    options = table.attrs["options"]
    stratum_count = table.attrs["n_strata"]
    method = options["method"]
    draw_count = options["n_resamples"]
    labels += " within strata" * (stratum_count > 1)
    if method == "asymptotic":
        return f"P-values came from {limit}."
    if method == "exact":
        return f"P-values were exact, from all permutations of the {labels}."
    is_sequential = method != "permutation" and not options.get("fwer")
    return _join_sentences(
        f"P-values came from {'up to ' * is_sequential}{draw_count:,} random permutations of the "
        f"{labels} (seed {table.attrs['seed']}), as (1 + b) / (1 + B) when b of B equalled or "
        "exceeded the observed statistic.",
        is_sequential and _STOPPING,
        method == "auto"
        and not options.get("select")
        and "Where b stayed small, the p-value was sought by enumeration, or else estimated by "
        "systematic sampling, tempering or adaptive multilevel splitting.",
        get_bound_mask(table).any() and _BOUNDS,
    )


def describe_network(network: Network) -> str:
    return _join_sentences(
        f"With gpudep {__version__}, we learned a network of "
        f"{format_count(len(network.nodes), 'variable')} by {_ALGORITHMS[network.algorithm]} "
        f"(seed {network.seed}).",
        _describe_score(network)
        if network.algorithm == "order-search"
        else _describe_criterion(network),
        network.frequencies is not None
        and "Each edge's stability is the fraction of bootstrap resamples in which it was learned.",
    )


def _describe_score(network: Network) -> str:
    score = (
        "the Bayesian information criterion of linear regressions, computed from "
        f"{_CORRELATIONS[network.measure]}"
        if network.measure in _CORRELATIONS
        else "the marginal likelihood under fitted priors, with each variable modelled by a full "
        "table or by its parents' main effects, whichever scored higher"
    )
    if network.measure == "adaptive":
        score = (
            "an approximate marginal likelihood of linear regressions for numeric variables, each "
            "under a monotone transform chosen from the data, and of tables or logistic "
            "regressions for any others"
        )
    return f"The score was {score}. The best graph found is reported as its equivalence class."


def _describe_criterion(network: Network) -> str:
    is_continuous = network.measure in _CORRELATIONS
    if is_continuous:
        partial = "" if network.algorithm == "chow-liu" else "partial correlations derived from "
        measure = partial + _CORRELATIONS[network.measure]
        test = "Fisher's z test"
    elif network.measure == "adaptive":
        measure = "the canonical correlations of regression residuals"
        test = "a test of Pillai's trace"
    else:
        measure = DEFINITIONS[network.measure].display_name
        measure += " divided by n" * bool(network.threshold and network.measure == "chi2")
        tests = {"asymptotic": "a large-sample test", "exact": "an exact test"}
        test = tests.get(network.method, "a permutation test")
    return _join_sentences(
        f"Dependence was measured by {measure}.",
        network.alpha and f"A pair counted as independent if {test} gave p > {network.alpha:g}.",
        network.threshold
        and f"A pair counted as independent if its {'absolute ' * is_continuous}value was below "
        f"{network.threshold:g}.",
    )


def _join_sentences(*sentences: Any) -> str:
    """Join the sentences that apply. The others are passed as falsy values."""
    return " ".join(filter(None, sentences))
