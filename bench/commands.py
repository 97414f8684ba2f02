"""Commands with default settings on public data, timed from the files to the table."""

from functools import partial
from importlib.util import find_spec

from bench.jobs import build_python_run
from bench.timing import Case, format_package
from bench.workloads import DATA

KEGG = "c2.cp.kegg.v7.5.1.symbols.gmt"
GO = "enrichr.GO_Biological_Process_2021.gmt.gz"


def build_pathway_job(directory, matrix, samples, gene_sets, *options):
    directory = DATA / "expression" / directory
    gene_sets = DATA / "genesets" / gene_sets
    files = [directory / matrix, "--samples", directory / samples, "--gene-sets", gene_sets]
    return build_python_run("-m", "gpudep", "pathways", *files, *options)


def build_gsea_job():
    runs = build_pathway_job("gsea", "P53.txt.gz", "P53.cls", KEGG)
    if find_spec("gseapy"):
        directory = DATA / "expression" / "gsea"
        table = f"pandas.read_table('{directory}/P53.txt.gz', index_col=0).iloc[:, 1:]"
        inputs = f"{table}, '{DATA}/genesets/{KEGG}', '{directory}/P53.cls'"
        script = f"import gseapy, pandas; gseapy.gsea({inputs}, threads=2, outdir=None)"
        peer = build_python_run("-c", script)["gpudep"]
        runs[format_package("gseapy", "(1,000 permutations)")] = peer
    return runs


def build_leukemia_job():
    chip = DATA / "expression" / "gsea" / "Human_AFFY_HG_U95_MSigDB_7_0_final.chip.gz"
    files = "gsea", "Leukemia_hgu95av2.gct.gz", "Leukemia.cls", KEGG
    return build_pathway_job(*files, "--gene-map", chip)


def build_stage_job(*options):
    files = "gse51088_ovarian", "expression.tsv.gz", "clinical.csv", KEGG
    return build_pathway_job(*files, "--group", "tumorstage", *options)


def build_copy_number_job():
    files = "tcga_ov", "copy_number.tsv.gz", "clinical_curated.csv", GO
    return build_pathway_job(*files, "--group", "tumorstage")


def build_mouse_job():
    genotypes = DATA / "categorical" / "mouse_hs1940" / "mouse_hs1940.bed.gz"
    options = "--target", "phenotype", "--covariate", "sex", "--kinship", "auto", "--fwer"
    return build_python_run("-m", "gpudep", "screen", genotypes, *options)


def generate_cases(seed):
    if not DATA:
        return
    yield Case("186 KEGG sets on the P53 data", build_gsea_job, 10)
    yield Case("186 KEGG sets on the Leukemia data", build_leukemia_job, seconds=10)
    yield Case("186 KEGG sets on GSE51088, by stage", build_stage_job, seconds=10)
    covariates = "--age", "age_at_initial_pathologic_diagnosis", "--covariate", "histological_type"
    with_covariates = partial(build_stage_job, *covariates)
    yield Case("The same, with age and histological type", with_covariates, seconds=10)
    selection = "--select", 0.1, "--method", "permutation", "--permutations", 999
    with_selection = partial(build_stage_job, *selection)
    yield Case("The same, with `--select 0.1` and 999 permutations", with_selection, seconds=120)
    yield Case("6,036 GO sets on TCGA copy number", build_copy_number_job, seconds=60)
    yield Case("The mouse GWAS with sex, kinship and `--fwer`", build_mouse_job, seconds=60)
