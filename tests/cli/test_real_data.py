"""Public data sets, from their files as they are."""

import gzip
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FAST_FLAGS = "--method sequential --permutations 999"
KEGG = "--gene-sets genesets/c2.cp.kegg.v7.5.1.symbols.gmt"
U133 = "--gene-map expression/bladderbatch/HG_U133A.chip.gz"
OVARIAN = "--samples expression/tcga_ov/clinical_curated.csv --group tumorstage"


@pytest.fixture
def real(data_dir, run):
    """Like `run`, with the directories of the real data in the working directory."""
    for name in ["categorical", "expression", "genesets"]:
        Path(name).symlink_to(data_dir / name)
    return run


@pytest.mark.parametrize(
    ("name", "target", "best", "n"),
    [
        ("agaricus-lepiota.data", "edibility", "odor", 8124),
        ("splice.arff.gz", "Class", "attribute_30", 3190),
        ("gss_cat.csv.gz", "relig", "denom", 21483),
    ],
)
def test_expected_feature_ranks_first(real, name, target, best, n):
    table = real(f"screen categorical/{name} --target {target} {FAST_FLAGS}").table
    assert (table.feature[0], table.n[0]) == (best, n)


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not on the PATH")
def test_chi_squared_is_that_of_plink(real):
    mice = "categorical/mouse_hs1940/mouse_hs1940"
    Path("m.bed").write_bytes(gzip.decompress(Path(f"{mice}.bed.gz").read_bytes()))
    bim, fam = (pd.read_csv(f"{mice}.{x}.gz", sep=r"\s+", header=None) for x in ("bim", "fam"))
    # PLINK drops variants at negative positions, and codes controls and cases as 1 and 2.
    bim[3], fam[5] = bim[3].clip(1), (fam[8] + 1).fillna(-9).astype(int)
    bim.to_csv("m.bim", sep="\t", header=False, index=False)
    fam.iloc[:, :6].to_csv("m.fam", sep="\t", header=False, index=False)
    plink = "plink1.9 --bfile m --model --cell 0 --allow-no-sex --memory 256 --out m"
    subprocess.run(shlex.split(plink), check=True, capture_output=True)
    theirs = pd.read_csv("m.model", sep=r"\s+", index_col="SNP").query("TEST == 'GENO'").CHISQ
    result = real(f"screen {mice}.bed.gz --target phenotype4 --measure chi2 --method asymptotic")
    ours = result.table.dropna(subset="pvalue").set_index("variant").statistic
    assert ours.to_dict() == pytest.approx(theirs.dropna().to_dict(), rel=5e-4, abs=1e-12)


def test_p53_ranks_first_with_default_settings(real):
    table = real(
        f"pathways expression/gsea/P53.txt.gz --samples expression/gsea/P53.cls {KEGG}"
    ).table
    assert table.gene_set[0] == "KEGG_P53_SIGNALING_PATHWAY"
    assert table.pvalue_fdr[0] < 0.001


GSE51088 = (
    "expression/gse51088_ovarian/expression.tsv.gz "
    "--samples expression/gse51088_ovarian/clinical.csv"
)
STUDIES = {
    "gse51088": (
        f"{GSE51088} --group tumorstage",
        "1 (22), 2 (9), 3 (103), 4 (17)",
    ),
    "covariates": (
        f"{GSE51088} --group tumorstage --age age_at_initial_pathologic_diagnosis "
        "--covariate histological_type",
        "(natural cubic spline)",
    ),
    "survival": (
        f"{GSE51088} --outcome days_to_death --event vital_status=deceased",
        "152 samples: survival times with 112 events",
    ),
    "age": (
        "expression/all_leukemia/expression.tsv.gz --outcome age "
        "--samples expression/all_leukemia/phenotype.csv "
        "--gene-map expression/gsea/Human_AFFY_HG_U95_MSigDB_7_0_final.chip.gz",
        "a numeric outcome from 5 to 58",
    ),
    "paired": (
        "expression/cptac_endometrial/transcriptomics_linear.cct.gz --encoding cp1252 "
        "--samples expression/cptac_endometrial/clinical.txt "
        "--group Proteomics_Tumor_Normal --subject Proteomics_Participant_ID",
        "87 incomplete pairs",
    ),
    "copy number": (
        f"expression/tcga_ov/copy_number.tsv.gz {OVARIAN}",
        "1 (16), 2 (23), 3 (417), 4 (81)",
    ),
    "leukemia": (
        "expression/gsea/Leukemia_hgu95av2.gct.gz --samples expression/gsea/Leukemia.cls "
        "--gene-map expression/gsea/Human_AFFY_HG_U95_MSigDB_7_0_final.chip.gz",
        "Most sets differ",
    ),
    "cptac": (
        "expression/cptac_endometrial/transcriptomics_linear.cct.gz "
        "expression/cptac_endometrial/CNA.cct.gz "
        "--samples expression/cptac_endometrial/clinical.txt "
        "--encoding cp1252 --where Case_excluded=No --where Proteomics_Tumor_Normal=Tumor "
        "--group tumor_Stage-Pathological --contrasts adjacent",
        "Stage I (68), Stage II (10), Stage III (13), Stage IV (4)",
    ),
    "bladder": (
        "expression/bladderbatch/expression.tsv.gz --samples expression/bladderbatch/phenotype.csv "
        f"--group cancer --batch batch {U133}",
        "20 samples are in strata with a single group",
    ),
}


@pytest.mark.parametrize(("study", "note"), STUDIES.values(), ids=STUDIES)
def test_every_kegg_set_is_tested(real, study, note):
    result = real(f"pathways {study} {KEGG} --method permutation --permutations 99")
    assert result.table.pvalue.count() == 186
    assert note in result.err


def test_shuffled_stages_give_no_discovery(real):
    directory = "expression/gse51088_ovarian"
    samples = pd.read_csv(f"{directory}/clinical.csv")
    samples["tumorstage"] = np.random.default_rng(1).permutation(samples.tumorstage)
    samples.to_csv("shuffled.csv", index=False)
    study = f"{directory}/expression.tsv.gz --samples shuffled.csv --group tumorstage"
    assert real(f"pathways {study} {KEGG}").table.pvalue_fdr.min() > 0.05


def test_three_layers_are_all_used(real):
    layers = " ".join(f"expression/tcga_ov_multiomics_50/{x}.tsv" for x in ("exp", "cnv", "met"))
    table = real(f"pathways {layers} {OVARIAN} {U133} {KEGG} {FAST_FLAGS}").table
    assert set(table.top_genes.str.extractall(r"(\w+):")[0]) == {"exp", "cnv", "met"}


@pytest.mark.parametrize("algorithm", ["rank-pc", "copula-grow-shrink"])
def test_flow_cytometry_network_is_better_than_random(real, algorithm):
    assert (
        real(f"learn categorical/cyto_full_data.csv --algorithm {algorithm} -o e.csv").status == 0
    )
    scores = real("evaluate e.csv --true categorical/cyto_full_target.csv").table.iloc[0]
    assert scores.tpr > 0.5 > scores.fpr
