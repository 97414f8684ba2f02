import numpy as np
import pandas as pd
import pytest

import gpudep

bed_reader = pytest.importorskip("bed_reader")

SAMPLE_COUNT = 200
IDS = [f"s{index}" for index in range(SAMPLE_COUNT)]
SCREEN = "screen g.bed --samples p.csv"


def write_files(calls, chromosomes, **traits):
    count = calls.shape[1]
    properties = {"iid": IDS, "sex": 1 + np.arange(SAMPLE_COUNT) % 2, "chromosome": chromosomes}
    properties |= {"sid": [f"v{i}" for i in range(count)], "bp_position": 100 * np.arange(count)}
    bed_reader.to_bed("g.bed", calls.astype(np.int8), properties)
    pd.DataFrame(traits, pd.Index(IDS, name="id")).to_csv("p.csv")


@pytest.fixture
def calls(run):
    """Variant 5 affects `a` and `years`. `b` differs by sex, as do variants 20 to 29 on X."""
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (SAMPLE_COUNT, 30))
    is_female = np.arange(SAMPLE_COUNT) % 2
    calls[:, 20:] = rng.binomial(2, 0.2 + 0.5 * is_female[:, None], (SAMPLE_COUNT, 10))
    a, b, pc1, pc2 = rng.normal(size=(4, SAMPLE_COUNT))
    a += calls[:, 5]
    traits = {"a": a, "b": b + 3 * is_female, "pc1": pc1, "pc2": pc2, "years": (9 * a).round()}
    write_files(calls, ["1"] * 20 + ["X"] * 10, **traits)
    return calls


def test_a_numeric_target_gets_a_linear_screen(run, calls, tmp_path):
    result = run(f"{SCREEN} --target a --covariate pc* --fwer --report r.html")
    top = result.table.iloc[0]
    assert (top["variant"], top["counted_allele"]) == ("v5", top["allele1"])
    assert top["beta"] == pytest.approx(1, abs=0.3)
    assert top["allele_frequency"] == pytest.approx(calls[:, 5].mean() / 2)
    assert "genomic inflation" in result.err
    report = (tmp_path / "r.html").read_text()
    assert "The covariates were pc1, pc2." in report
    assert "Freedman-Lane" in report
    assert "categorical feature" not in report


def test_integer_targets_must_be_declared(run, calls):
    assert "--numeric years" in run(f"{SCREEN} --target years").err
    assert run(f"{SCREEN} --target years --numeric years").table["beta"][0] > 5


def test_variants_on_x_are_adjusted_for_sex(run, calls):
    assert run(f"{SCREEN} --target b").table["pvalue_fdr"].min() > 0.05


def test_several_targets_share_one_table(run, calls):
    table = run(f"{SCREEN} --target a,b --fwer --plot m.png --report r.html").table
    assert len(table) == 60
    assert table.loc[table["pvalue_fwer"] < 0.01, ["variant", "target"]].values.tolist() == [
        ["v5", "a"]
    ]


def test_window_pvalue_equals_the_family_wise_pvalue_of_its_variants(run, calls, tmp_path):
    (tmp_path / "genes.tsv").write_text("gene\tchromosome\tposition\na\tchr1\t600\nb\tchr1\t1500\n")
    options = "--method permutation --target-positions genes.tsv --window 300 --report r.html"
    table = run(f"{SCREEN} --target a,b,pc1 {options}").table.set_index("target")
    assert table["n_features"].tolist() == [7, 7, 0]
    assert table.loc["a", "lead_feature"] == "v5"
    window = ",".join(f"v{index}" for index in range(12, 19))
    expected = run(f"{SCREEN} --target b --fwer --columns {window}").table["pvalue_fwer"].min()
    assert table.loc["b", "pvalue"] == expected


def test_sets_come_from_a_gmt_file(run, calls, tmp_path):
    (tmp_path / "s.gmt").write_text("near\t\tv4\tv5\nfar\t\tv10\tv11\tv25\n")
    table = run(f"{SCREEN} --target a --sets s.gmt --plot s.png --report r.html").table
    assert table["set"].tolist() == ["near", "far"]
    assert table["pvalue"][0] < 1e-6 < 0.01 < table["pvalue"][1]


def test_relatives_are_adjusted_for_by_default(run):
    rng = np.random.default_rng(0)
    families = np.arange(SAMPLE_COUNT) // 20
    calls = rng.binomial(2, rng.beta(2, 2, (10, 1200))[families])
    trait = rng.normal(size=10)[families] + rng.normal(size=SAMPLE_COUNT)
    write_files(calls, np.repeat(["1", "2", "3"], 400), trait=trait)
    kinship = np.cov(calls - calls.mean(axis=0))
    np.savetxt("k.txt", kinship)
    pd.DataFrame(kinship, IDS, IDS).iloc[::-1].rename_axis("id").to_csv("k.csv")

    default, ignored, unlabeled, labeled = (
        run(f"{SCREEN} --target trait {option}")
        for option in ("", "--kinship none", "--kinship k.txt", "--kinship k.csv")
    )

    assert "related samples" in default.err
    assert (ignored.table["pvalue_fdr"] < 0.05).sum() > 100
    for result in (default, unlabeled):
        assert (result.table["pvalue_fdr"] < 0.05).sum() <= 1
    pd.testing.assert_frame_equal(labeled.table, unlabeled.table)
    write_files(calls, ["1"] * 1200, trait=trait)
    assert "--kinship none" in run(f"{SCREEN} --target trait").err
    write_files(rng.permuted(calls, axis=0), ["1"] * 1200, trait=trait)
    assert gpudep.screen_features(gpudep.read_genotypes("g.bed"), trait).attrs["kinship"] is None


@pytest.mark.parametrize(
    "selection",
    [
        "g.bed --region 2",
        "g.bed --region 2 --kinship auto",
        "g.bed --columns v7*",
        "g.vcf --region 2",
    ],
)
def test_a_selection_of_variants_keeps_the_genome_wide_kinship(run, tmp_path, selection):
    rng = np.random.default_rng(0)
    families = np.arange(SAMPLE_COUNT) // 20
    calls = rng.binomial(2, rng.beta(2, 2, (10, 1200))[families])
    chromosomes = np.repeat(["1", "2", "3"], 400)
    write_files(calls, chromosomes, trait=rng.normal(size=10)[families] + calls[:, 700])
    if selection.startswith("g.vcf"):
        pytest.importorskip("cyvcf2")
        header = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT "
        lines = [header + " ".join(IDS)]
        for index, genotypes in enumerate(np.array(["0/0", "0/1", "1/1"])[calls.T]):
            lines.append(
                f"{chromosomes[index]} {index + 1} v{index} A C . . . GT {' '.join(genotypes)}"
            )
        (tmp_path / "g.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    options = "--samples p.csv --target trait --maf 0.3 --method asymptotic"

    expected = run(f"screen g.bed {options}").table.set_index("variant")["pvalue"]
    actual = run(f"screen {selection} {options}").table.set_index("variant")["pvalue"]

    assert actual.index[0] == "v700"
    assert len(actual) < len(expected) / 2
    np.testing.assert_allclose(actual, expected[actual.index], rtol=1e-6)


def test_notes_name_an_untestable_target_among_several(run, calls):
    trait = np.where(
        np.arange(SAMPLE_COUNT) < 10, np.nan, calls[:, 5] + np.arange(SAMPLE_COUNT) / 7
    )
    write_files(calls, ["1"] * 30, trait=trait, constant=0 * trait + 1.5)
    notes = run(f"{SCREEN} --target trait,constant").err
    assert "No feature could be tested against 'constant'." in notes
    assert "Left out 10 of 200 samples that lack every target" in notes
