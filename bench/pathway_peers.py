"""The pathway screen beside limma and GSEApy, on the ALL data: python -m bench.pathway_peers

It needs GPUDEP_DATA, `pip install gseapy`, and Rscript with limma.
"""

import argparse
import logging
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import gseapy
import numpy as np
import pandas as pd

import gpudep

CHANGES = ("coordinated", "mixed", "scale", "rewired")
NULL_SETS = 30  # in each replicate
CHANGED_SETS = 5  # for each change
BACKGROUND_GENES = 4000
DRAWS = 199
# The samples, and the shift of half of a set's genes in standard deviations.
DESIGNS = {
    "3 v 3": (6, 2.0),
    "5 pairs": (10, 1.4),
    "25 v 25": (50, 0.4),
    "age-confounded": (60, 0.45),
    "numeric": (60, 0.2),
}


def read_data():
    """Return the B-lineage samples that have an age, their ages, and KEGG's sets as indices."""
    root = Path(os.environ["GPUDEP_DATA"])
    directory = root / "expression/all_leukemia"
    chip = root / "expression/gsea/Human_AFFY_HG_U95_MSigDB_7_0_final.chip.gz"
    probes = gpudep.read_expression(directory / "expression.tsv.gz", genes="rows")
    genes = gpudep.prepare_expression(probes, gene_map=gpudep.read_gene_map(chip))
    samples = pd.read_csv(directory / "phenotype.csv", dtype={"sample": str}, index_col="sample")
    samples = samples[samples["BT"].str.startswith("B") & samples["age"].notna()]
    library = gpudep.read_gene_sets(root / "genesets/c2.cp.kegg.v7.5.1.symbols.gmt")
    sets = [np.flatnonzero(genes.columns.isin(members)) for members in library.values()]
    sets = [members for members in sets if 15 <= len(members) <= 200]
    return genes.loc[samples.index].to_numpy(), samples["age"].to_numpy(float), sets


def draw_design(rng, name, age):
    """Return the outcome, limma's design matrix, and the options of `screen_pathways`."""
    n = len(age)
    outcome = np.arange(n) % 2
    nuisance = np.ones((n, 1))
    options = {}
    if name == "5 pairs":
        options["subject"] = np.arange(n) // 2
        nuisance = np.eye(n // 2)[options["subject"]]
    if name == "age-confounded":
        propensity = age / age.std() + rng.normal(size=n)
        outcome = 1 * (propensity > np.median(propensity))
        options["covariates"] = age
        nuisance = np.column_stack([nuisance, age])
    if name == "numeric":
        outcome = rng.normal(size=n)
    return outcome, np.column_stack([nuisance, outcome]), options


def change_set(rng, values, change, outcome, shift):
    deviations = values.std(axis=0)
    values = values - values.mean(axis=0)
    is_chosen = rng.permutation(values.shape[1]) % 2 == 0
    is_exposed = outcome > outcome.mean()
    if change == "scale":
        values[is_exposed] *= 1.3
    elif change == "rewired":  # Half of the genes reverse their correlation with the others.
        values[np.ix_(is_exposed, is_chosen)] *= -1
    else:
        signs = rng.choice([-1, 1], len(deviations)) if change == "mixed" else 1
        values += np.outer(outcome, shift * deviations * is_chosen * signs)
    return values


def run_gseapy(values, outcome, sets, draw_count):
    table = pd.DataFrame(values.T - values.min() + 1).add_prefix("G", axis=0)
    library = {str(index): [f"G{gene}" for gene in members] for index, members in enumerate(sets)}
    result = gseapy.gsea(
        table.add_prefix("s"),
        library,
        ["b" if label else "a" for label in outcome],
        permutation_type="phenotype",
        permutation_num=draw_count,
        method="t_test",
        threads=1,
        seed=0,
    )
    return result.res2d.set_index("Term").loc[list(library), "NOM p-val"].to_numpy(float)


def write_case(directory, values, design, sets):
    directory.mkdir()
    np.ascontiguousarray(values, float).tofile(directory / "values.bin")
    np.savetxt(directory / "design.txt", design)
    (directory / "sets.txt").write_text("".join(" ".join(map(str, s + 1)) + "\n" for s in sets))


def run_limma(directory, rotation_count):
    script = Path(__file__).with_suffix(".R")
    subprocess.run(["Rscript", script, directory, str(rotation_count)], check=True)
    return pd.concat(pd.read_csv(case / "limma.csv") for case in sorted(directory.iterdir()))


def measure_design(name, data, replicate_count, directory):
    """Return the percentage of sets rejected at 0.05, by change and method."""
    genes, ages, library = data
    n, shift = DESIGNS[name]
    rng = np.random.default_rng(0)
    changes = ["none"] * NULL_SETS + [change for change in CHANGES for _ in range(CHANGED_SETS)]
    tables = []
    for replicate in range(replicate_count):
        rows = rng.permutation(len(genes))[:n]
        outcome, design, options = draw_design(rng, name, ages[rows])
        blocks = []
        for change, index in zip(changes, rng.permutation(len(library)), strict=False):
            block = genes[np.ix_(rows, library[index])]
            blocks.append(
                block if change == "none" else change_set(rng, block, change, outcome, shift)
            )
        offsets = np.cumsum([block.shape[1] for block in blocks])
        sets = np.split(np.arange(offsets[-1]), offsets[:-1])
        background = genes[np.ix_(rows, rng.permutation(genes.shape[1])[:BACKGROUND_GENES])]
        values = np.hstack([*blocks, background])
        write_case(directory / f"{replicate:04}", values, design, sets)
        result = gpudep.screen_pathways(values, outcome, dict(enumerate(sets)), rng=0, **options)
        table = result.sort_index()[["pvalue", "pvalue_direction", "pvalue_competitive"]]
        if name in ("3 v 3", "25 v 25"):  # GSEApy has no covariates, pairs or numeric outcome.
            table = table.assign(GSEApy=run_gseapy(values, outcome, sets, DRAWS))
        tables.append(table.set_axis(changes))
    table = pd.concat(tables)
    limma = run_limma(directory, DRAWS).drop(columns="mroast_seconds")
    table[limma.columns] = limma.to_numpy()
    return 100 * (table <= 0.05).groupby(level=0, sort=False).mean()


def measure_levels(data, replicate_count=400, set_count=5):
    """Return the screen's null rejections in percent, from more replicates than the peers allow."""
    genes, ages, library = data
    rng = np.random.default_rng(1)
    rates = {}
    for name in ("age-confounded", "numeric"):
        pvalues = []
        for _ in range(replicate_count):
            rows = rng.permutation(len(genes))[: DESIGNS[name][0]]
            outcome, _, options = draw_design(rng, name, ages[rows])
            sets = {i: library[i] for i in rng.permutation(len(library))[:set_count]}
            table = pd.DataFrame(genes[rows])[np.unique(np.concatenate(list(sets.values())))]
            result = gpudep.screen_pathways(
                table, outcome, sets, n_resamples=999, rng=rng, **options
            )
            pvalues += result["pvalue"].tolist()
        rates[name] = [float(100 * np.mean(np.array(pvalues) <= level)) for level in (0.05, 0.005)]
    return rates


def measure_times(data, directory, draw_count=1999):
    """Return CPU seconds for one null screen of two groups."""
    genes, _, sets = data
    outcome = np.random.default_rng(0).permutation(len(genes)) % 2
    screen = genes, outcome, dict(enumerate(sets))
    calls = {
        "default": lambda: gpudep.screen_pathways(*screen, rng=0),
        "no stopping": lambda: gpudep.screen_pathways(
            *screen, method="permutation", n_resamples=draw_count, rng=0
        ),
        "GSEApy": lambda: run_gseapy(genes, outcome, sets, draw_count),
    }
    calls["default"]()  # Load the kernels.
    seconds = {}
    for name, call in calls.items():
        start = time.process_time()
        call()
        seconds[name] = round(time.process_time() - start, 3)
    write_case(directory / "0", genes, np.column_stack([np.ones(len(genes)), outcome]), sets)
    return seconds | {"mroast": float(run_limma(directory, draw_count)["mroast_seconds"].iloc[0])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*DESIGNS, "levels", "times"])
    parser.add_argument("--replicates", type=int, default=30)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    data = read_data()
    for name in options.tables:
        with tempfile.TemporaryDirectory() as directory:
            if name == "times":
                print(
                    f"{len(data[2])} sets, {data[0].shape}:", measure_times(data, Path(directory))
                )
            elif name == "levels":
                print(measure_levels(data), flush=True)
            else:
                rates = measure_design(name, data, options.replicates, Path(directory))
                print(f"\n{name}\n{rates.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
