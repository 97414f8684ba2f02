import gzip
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep import InputError, read_plink

pytest.importorskip("bed_reader")

BITS = {2: 0b00, -1: 0b01, 1: 0b10, 0: 0b11}


def write_plink(stem, genotypes, fam=None, bim=None):
    """`genotypes` is (samples, variants), with -1 for a missing call."""
    n, count = genotypes.shape
    bits = np.zeros((count, -(-n // 4) * 4), np.uint8)
    bits[:, :n] = np.vectorize(BITS.get)(genotypes.T)
    packed = (bits.reshape(count, -1, 4) << np.array([0, 2, 4, 6])).sum(axis=2).astype(np.uint8)
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    fam = fam or [f"f{i} {i:03} 0 0 1 {1 + i % 2}" for i in range(n)]
    bim = bim or [f"1\trs{j}\t0\t{100 + j}\tA\tG" for j in range(count)]
    stem.with_suffix(".fam").write_text("\n".join(fam) + "\n")
    stem.with_suffix(".bim").write_text("\n".join(bim) + "\n")
    return stem.with_suffix(".bed")


@pytest.fixture
def genotypes():
    return np.random.default_rng(0).choice([-1, 0, 1, 2], (41, 30), p=[0.1, 0.4, 0.3, 0.2])


@pytest.fixture
def bed(tmp_path, genotypes):
    return write_plink(tmp_path / "study", genotypes)


def read_all_variants(file):
    return file.read_columns(np.arange(len(file.columns))).filled(-1)


@pytest.mark.parametrize("name", ["study", "study.bed", "study.fam"])
def test_any_of_the_names_opens_the_files(bed, genotypes, name):
    file = read_plink(bed.with_name(name))
    assert np.array_equal(read_all_variants(file), genotypes)
    assert file.index[7] == "007"
    assert file.variants.loc["rs3"].tolist() == ["1", 0.0, 103, "A", "G", "A", "G"]


@pytest.mark.parametrize("options", [{}, {"fwer": True}, {"missing": "level"}])
def test_screen_in_blocks_equals_that_of_the_loaded_table(bed, genotypes, options):
    file, options = read_plink(bed), {"n_resamples": 199, "rng": 1, **options}
    loaded = pd.DataFrame(genotypes, file.index, file.columns).where(genotypes >= 0)
    expected = gpudep.screen_features(loaded, file.samples["phenotype"], **options)
    with gpudep.options(memory=30_000):
        actual = gpudep.screen_features(file, file.samples["phenotype"], **options)
    pd.testing.assert_frame_equal(actual, expected)


def test_gzipped_files_are_decompressed_until_released(bed, genotypes, monkeypatch):
    for path in list(bed.parent.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    monkeypatch.setattr("tempfile.tempdir", str(bed.parent))
    file = read_plink(f"{bed}.gz")
    copy = pickle.loads(pickle.dumps(file))
    del file
    assert np.array_equal(read_all_variants(copy), genotypes)
    del copy
    assert not list(bed.parent.glob("gpudep-*"))


def test_sample_selection_is_pickled_by_path(bed, genotypes):
    file = read_plink(bed)
    cases = file.select_samples(file.samples["phenotype"] == 2).select_samples(["005", "001"])
    assert len(pickle.dumps(cases)) < 600
    cases = pickle.loads(pickle.dumps(cases))
    assert list(cases.samples.index) == ["001", "005"]
    assert np.array_equal(read_all_variants(cases), genotypes[[1, 5]])
    assert len(file.index) == 41


def test_wrong_selection_is_rejected(bed):
    file = read_plink(bed)
    for wrong, message in [
        (["nobody"], "no sample 'nobody'"),
        ([True, False], "one boolean for each"),
        (file.samples["phenotype"][::-1] == 2, "in order"),
        (np.zeros(41, bool), "No sample"),
    ]:
        with pytest.raises(InputError, match=message):
            file.select_samples(wrong)


def test_missing_codes_of_phenotypes(tmp_path, genotypes):
    fam = [
        "f a 0 0 1 1 0 0 x",
        "f b a 0 2 2 1 1.5 y",
        "f c 0 0 0 0 NA -9.0 -9",
        "f d 0 0 -9 -9 -9 2 x",
    ]
    samples = read_plink(write_plink(tmp_path / "p", genotypes[:4], fam)).samples
    assert samples.astype(object).where(samples.notna(), None).to_dict("list") == {
        "family": ["f"] * 4,
        "father": [None, "a", None, None],
        "mother": [None] * 4,
        "sex": [1, 2, None, None],
        "phenotype": [1, 2, None, None],
        "phenotype2": [0, 1, None, None],
        "phenotype3": [0, 1.5, None, 2],
        "phenotype4": ["x", "y", None, "x"],
    }


def test_duplicate_names_are_disambiguated(tmp_path, genotypes, notes):
    fam = ["f 1 0 0 1 1", "g 1 0 0 1 2"]
    bim = ["1 . 0 5 A G", "X NA 0 6 T C", "2 . 0 5 A G", "2 . 0 5 A G"]
    file = read_plink(write_plink(tmp_path / "p", genotypes[:2, :4], fam, bim))
    assert list(file.index) == ["f_1", "g_1"]
    assert list(file.columns) == [".:1:5:G:A", "NA", ".:2:5:G:A", ".:2:5:G:A#2"]
    assert sum(" repeat, so " in message for message in notes.messages) == 2


@pytest.mark.parametrize(
    ("extension", "change", "message"),
    [
        (".bed", lambda data: data[:-1], "truncated"),
        (".bed", lambda data: b"chr1\t5\t9\n", "not a PLINK 1"),
        (".bim", lambda data: data + b"1 x 0 1 A G\n", "another data set"),
        (".bim", lambda data: data.replace(b"\tA\tG", b""), "4 columns"),
        (".bim", lambda data: data.replace(b"101", b"abc"), "Cannot read"),
        (".fam", lambda data: data[:-3], "Line 41"),
        (".fam", lambda data: b"", "Cannot read"),
        (".fam", None, "There is no"),
    ],
)
def test_corrupt_files_are_rejected(bed, extension, change, message):
    path = bed.with_suffix(extension)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        read_plink(bed)


def test_random_corruption_returns_clean_errors_only(bed):
    rng, error_count = np.random.default_rng(0), 0
    for extension in [".bed", ".bim", ".fam"] * 40:
        path = bed.with_suffix(extension)
        original = path.read_bytes()
        at = rng.integers(len(original))
        junk = rng.choice(list(b' \n\t"-.9e\0\xff'), rng.integers(4)).astype(np.uint8).tobytes()
        path.write_bytes(original[:at] + junk + original[at + rng.integers(4) :])
        try:
            assert read_all_variants(read_plink(bed)).max() <= 2
        except InputError:
            error_count += 1
        path.write_bytes(original)
    assert 0 < error_count < 120


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="plink1.9 is not installed")
def test_chi_square_of_the_mice_equals_plinks(data_dir, tmp_path):
    source = data_dir / "categorical/mouse_hs1940/mouse_hs1940"
    mice = read_plink(source)
    actual = gpudep.screen_features(
        mice, mice.samples["phenotype4"], measure="chi2", method="asymptotic"
    )

    for extension in [".bed", ".bim", ".fam"]:
        with gzip.open(f"{source}{extension}.gz") as packed:
            (tmp_path / f"mice{extension}").write_bytes(packed.read())
    command = "plink1.9 --bfile mice --pheno mice.fam --mpheno 7 --1 --model --cell 0 --threads 1"
    subprocess.run([*command.split(), "--memory", "256"], cwd=tmp_path, check=True)
    models = pd.read_csv(tmp_path / "plink.model", sep=r"\s+", index_col="SNP")
    expected = models[models["TEST"] == "GENO"].dropna(subset="CHISQ")
    actual = actual.loc[expected.index]
    assert len(actual) > 9000
    assert np.allclose(actual["statistic"], expected["CHISQ"], rtol=6e-4, atol=1e-12)  # four digits
    assert np.allclose(actual["pvalue"], expected["P"], rtol=6e-4, atol=0)
    assert np.array_equal(actual["df"], expected["DF"])
