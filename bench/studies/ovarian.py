"""Chapter 8: KEGG pathways across stages of ovarian cancer, on true and on shuffled stages.

Reads two cohorts from GPUDEP_DATA: TCGA copy number, and expression in the tumours of GSE51088.
With shuffled stages every discovery is false.
"""

from functools import partial

import pandas as pd
from scipy.stats import f_oneway

import gpudep
from bench.studies.common import (
    LEVEL,
    add_legend,
    create_panels,
    get_data_path,
    get_rejection_rate,
    run_study,
)
from gpudep.plot.style import BLUE, VERMILION, label_axes

FILTER = 0.1
DRAWS = 3999  # The smallest p-value, 1/4000, passes Benjamini-Hochberg among 186.
TABLE_1 = [
    "KEGG_ERBB_SIGNALING_PATHWAY",
    "KEGG_CELL_CYCLE",
    "KEGG_PROSTATE_CANCER",
    "KEGG_ECM_RECEPTOR_INTERACTION",
    "KEGG_TGF_BETA_SIGNALING_PATHWAY",
    "KEGG_APOPTOSIS",
    "KEGG_PANCREATIC_CANCER",
    "KEGG_P53_SIGNALING_PATHWAY",
    "KEGG_JAK_STAT_SIGNALING_PATHWAY",
]
screen_with_s = partial(gpudep.screen_pathways, statistic="within", scale="sd")


def read_cohort(matrix, clinical, key):
    samples = pd.read_csv(get_data_path(f"expression/{clinical}"), index_col=key)
    stages = samples.loc[samples["sample_type"] == "tumor", "tumorstage"].dropna().astype(int)
    values = gpudep.read_expression(get_data_path(f"expression/{matrix}"))
    values, stages = values.align(stages, join="inner", axis=0)
    return gpudep.prepare_expression(values), stages


COHORTS = {
    "TCGA": ("tcga_ov/copy_number.tsv.gz", "tcga_ov/clinical_curated.csv", "unique_patient_ID"),
    "GSE51088": ("gse51088_ovarian/expression.tsv.gz", "gse51088_ovarian/clinical.csv", "sample"),
}


def screen_prefiltered(values, stages, sets, **options):
    """Section 8.3. Its p-values are invalid, since the labels under test chose the genes."""
    passed = f_oneway(*(group for _, group in values.groupby(stages))).pvalue <= FILTER
    return screen_with_s(values.loc[:, passed], stages, sets, **options)


drawn = {"method": "sequential", "n_resamples": DRAWS}
ORIGINAL, VALID = "filter once, χ² (original)", "filter in every draw (valid)"
PROCEDURES = {
    ORIGINAL: partial(screen_prefiltered, method="asymptotic"),
    "filter once, permuted": partial(screen_prefiltered, **drawn),
    "no filter, χ²": partial(screen_with_s, method="asymptotic"),
    VALID: partial(screen_with_s, select=FILTER, **drawn),
    "omnibus (default)": gpudep.screen_pathways,
}
# The valid filter builds a graph for every permutation, so it gets fewer shuffles.
SHUFFLES = 20
VALID_SHUFFLES = {"TCGA": 2, "GSE51088": 10}


def run_screens(values, stages, sets, shuffles, valid_shuffles):
    """Yield each procedure's screens, on shared shuffles. Shuffle 0 is the true stages."""
    for procedure, screen in PROCEDURES.items():
        for shuffle in range(1 + (valid_shuffles if procedure == VALID else shuffles)):
            labels = stages.sample(frac=1, random_state=shuffle).set_axis(stages.index)
            table = screen(values, labels if shuffle else stages, sets, rng=shuffle)
            yield procedure, shuffle, table


def summarise_screen(table):
    hits = table.index[table["pvalue_fdr"] <= LEVEL]
    return {
        "discoveries": len(hits),
        "in table 1": hits.isin(TABLE_1).sum(),
        "share below 0.05": get_rejection_rate(table["pvalue"].dropna()),
        "smallest p": table["pvalue"].min(),
    }


def screen_transitions(values, stages, sets):
    """Test the nine pathways of table 1 by the original and the valid procedure."""
    nine = {name: sets[name] for name in TABLE_1}
    for procedure in (ORIGINAL, VALID):
        table = PROCEDURES[procedure](values, stages, nine, contrasts="adjacent", rng=0)
        pvalues = table.filter(regex=r"^(n_genes|pvalue(_\d.*)?)$").loc[TABLE_1]
        for name, row in pvalues.iterrows():
            yield {"procedure": procedure, "pathway": name, **row}


def compute_tables(quick):
    sets = gpudep.read_gene_sets(get_data_path("genesets/c2.cp.kegg.v7.5.1.symbols.gmt"))
    if quick:
        sets = {name: sets[name] for name in [*list(sets)[:20], *TABLE_1]}
    genes = set().union(*sets.values())
    counts, steps = [], []
    for cohort in ["GSE51088"] if quick else COHORTS:
        values, stages = read_cohort(*COHORTS[cohort])
        values = values.loc[:, values.columns.isin(genes)]
        shuffles = (1, 1) if quick else (SHUFFLES, VALID_SHUFFLES[cohort])
        for procedure, shuffle, table in run_screens(values, stages, sets, *shuffles):
            counts.append({"cohort": cohort, "procedure": procedure, "shuffle": shuffle})
            counts[-1] |= summarise_screen(table)
        steps += [{"cohort": cohort} | row for row in screen_transitions(values, stages, sets)]
    return {"screens": pd.DataFrame(counts), "transitions": pd.DataFrame(steps)}


def draw_figure(screens, transitions):
    cohorts = screens.groupby("cohort", sort=False)
    figure, axes = create_panels(len(cohorts), 2, width=4.8)
    for row, (cohort, table) in zip(axes, cohorts, strict=True):
        true, shuffled = table[table["shuffle"] == 0], table[table["shuffle"] > 0]
        for ax, score in zip(row, ["discoveries", "share below 0.05"], strict=True):
            plot = partial(ax.plot, score, "procedure")
            plot("o", data=shuffled, c=BLUE, alpha=0.4, label="shuffled stages")
            plot("x", data=true, c=VERMILION, ms=9, mew=2, label="true stages")
            ax.invert_yaxis()
            label_axes(ax, cohort, score)
        row[1].set_yticks([])
    add_legend(axes[0, 0])
    return figure


if __name__ == "__main__":
    run_study("ovarian", __doc__, compute_tables, draw_figure)
