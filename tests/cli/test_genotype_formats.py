"""The screen and pairs commands on the files that PLINK 2 writes."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudep

bed_reader = pytest.importorskip("bed_reader")
pytest.importorskip("cyvcf2")
pytest.importorskip("pgenlib")
pytestmark = pytest.mark.skipif(not shutil.which("plink2"), reason="PLINK 2 is not on the PATH")

CHI2 = "--measure chi2 --method asymptotic"


def run_plink(arguments):
    command = ["plink2", "--threads", "1", "--memory", "640", *arguments.split()]
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def study(run):
    """Write one study in each format. The trait depends on sex, and on no variant."""
    rng = np.random.default_rng(0)
    is_male = rng.random(300) < 0.5
    alleles = rng.random((2, 300, 60)) < rng.uniform(0.02, 0.5, 60)
    alleles[1, is_male, 30:] = alleles[0, is_male, 30:]
    calls = alleles.sum(axis=0).astype(np.float32)
    calls[rng.random(calls.shape) < 0.05] = np.nan
    samples = pd.DataFrame({"FID": "f", "IID": [f"s{index}" for index in range(300)]})
    samples["Sex"] = np.where(is_male, "M", "F")
    samples["trait"] = 1 + (rng.random(300) < 0.1 + 0.7 * is_male)
    samples[::-1].to_csv("samples.tsv", sep="\t", index=False)
    properties = {"fid": samples.FID, "iid": samples.IID, "sex": 2 - is_male}
    properties |= {"chromosome": ["1"] * 30 + ["X"] * 30, "bp_position": range(1, 61)}
    bed_reader.to_bed("a.bed", calls, properties | {"allele_1": ["A"] * 60, "allele_2": ["G"] * 60})
    run_plink("--bfile a --make-pgen --out a")
    run_plink("--pfile a --export vcf bgz --out a")
    run_plink("--pfile a --export bcf id-paste=iid --out a")


def test_all_formats_give_the_same_screen(run, study):
    options = "--samples samples.tsv --target trait --maf 0.1 --min-call-rate 0.94 --fwer"
    expected = run(f"screen a.bed {options} --permutations 99").table
    expected = expected.rename(columns={"allele1": "counted_allele", "allele2": "other_allele"})
    assert expected.pvalue_fwer.min() > 0.05
    run_plink("--bfile a --maf 0.1 --geno 0.06 --write-snplist --out kept")
    assert set(expected.variant) == set(Path("kept.snplist").read_text().split())
    assert 20 < len(expected) < 50
    for name in ["a.pgen", "a.vcf.gz", "a.bcf"]:
        actual = run(f"screen {name} {options} --permutations 99").table
        pd.testing.assert_frame_equal(actual, expected)


def test_sample_table_provides_the_sexes_for_diploid_x(run, study):
    run_plink("--pfile a --chr X --make-bed --out x")
    Path("x.fam").write_text("".join(f"f s{index} 0 0 2 -9\n" for index in range(300)))
    run_plink("--bfile x --export vcf --out diploid")
    options = f"--samples samples.tsv --target trait {CHI2}"
    expected = run(f"screen a.bed {options} --region X").table
    assert run(f"screen diploid.vcf {options}").table.pvalue.equals(expected.pvalue)
    samples = pd.read_csv("samples.tsv", sep="\t")
    samples.assign(Sex=1 * (samples.Sex == "M")).to_csv("samples.tsv", sep="\t", index=False)
    assert "has no sexes" in run(f"screen diploid.vcf {options}").err


def test_headerless_phenotypes_match_vcf_samples(run, study):
    samples = pd.read_csv("samples.tsv", sep="\t").drop(columns="Sex")
    samples.to_csv("a.pheno", sep=" ", index=False, header=False)
    expected = run(f"screen a.bed --samples samples.tsv --target trait {CHI2}").table
    for name in ["a.vcf.gz", "a.bcf"]:
        actual = run(f"screen {name} --samples a.pheno --target phenotype {CHI2}").table
        assert actual.pvalue.equals(expected.pvalue)


def test_pairs_in_a_region(run, study):
    expected = run(f"pairs a.bed --columns sid1,sid2,sid3 {CHI2}").table
    assert run(f"pairs a.bcf --region chr1:1-3 {CHI2}").table.equals(expected)


def test_dosages_equal_those_of_plink(run):
    run_plink("--dummy 50 40 0.05 dosage-freq=0.5 --seed 1 --out a")
    run_plink("--pfile a --export vcf vcf-dosage=DS --out a")
    run_plink("--pfile a --export A --out a")
    reference_counts = pd.read_csv("a.raw", sep="\t").iloc[:, 6:].to_numpy()
    for name in ["a.pgen", "a.vcf"]:
        dosages = gpudep.read_genotypes(name).read_dosages(np.arange(40))
        np.testing.assert_allclose(dosages, 2 - reference_counts, atol=1e-3)


def test_errors_name_the_options(run, study):
    assert "Give them with --samples" in run("screen a.bcf --target trait").err
    assert "--maf must be from 0 to 0.5" in run("pairs a.bcf --maf 2").err
    assert "--region needs a genotype file" in run("pairs samples.tsv --region 1").err
