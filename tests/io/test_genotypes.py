"""VCF, BCF and PGEN files, and the filters that all genotype formats share."""

import gc
import gzip
import logging
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpudep
from gpudep import InputError, read_genotypes
from gpudep.io import vcf_conversion

bed_reader = pytest.importorskip("bed_reader")
pgenlib = pytest.importorskip("pgenlib")
pysam = pytest.importorskip("pysam")
pytest.importorskip("cyvcf2")

CALL_TEXT = {-1: "./.", 0: "0/0", 1: "1|0", 2: "1/1"}
DECLARATIONS = (
    '##contig=<ID=chr1>\n##contig=<ID=chr2>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
)
FILE_NAMES = ["a.bed", "a.pgen", "a.vcf", "gzip.vcf.gz", "indexed.vcf.gz", "a.vcf.bgz", "a.bcf"]
SAMPLES = [f"s{index}" for index in range(41)]
CALLS = np.random.default_rng(0).binomial(2, np.linspace(0.02, 0.98, 30), (41, 30)).astype(np.int8)
CALLS[np.random.default_rng(1).random(CALLS.shape) < 0.1] = -1
LOCI = [(f"chr{1 + index // 20}", 100 + index, f"rs{index}") for index in range(30)]
TARGET = np.arange(41) % 2


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "gpudep")


def write_vcf(*records, samples="abc", declarations=""):
    """Each record is "CHROM POS ID REF ALT FORMAT CALL...", separated by blanks."""
    lines = [" ".join(["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT", *samples])]
    for record in records:
        fields = record.split()
        lines.append(" ".join([*fields[:5], ". . .", *fields[5:]]) if fields[5:] else record)
    body = "\n".join(lines).replace(" ", "\t")
    Path("a.vcf").write_text(f"##fileformat=VCFv4.2\n{declarations}{body}\n")
    return Path("a.vcf")


def write_pgen_tables(records, sample_count):
    Path("a.pvar").write_text("##source=test\n#CHROM POS ID REF ALT\n" + "\n".join(records))
    rows = [f"s{index} {1 + index % 2} {1 + index % 2}" for index in range(sample_count)]
    Path("a.psam").write_text("#IID SEX status\n" + "\n".join(rows))


@pytest.fixture
def files():
    """Write CALLS in each of FILE_NAMES."""
    loci = [f"{chromosome} {position} {name} G A" for chromosome, position, name in LOCI]
    calls = [" ".join(map(CALL_TEXT.get, column)) for column in CALLS.T]
    records = [f"{locus} GT {text}" for locus, text in zip(loci, calls, strict=True)]
    path = write_vcf(*records, samples=SAMPLES, declarations=DECLARATIONS)
    with (
        pysam.VariantFile(path) as source,
        pysam.VariantFile("a.bcf", "wb", header=source.header) as bcf,
    ):
        for record in source:
            bcf.write(record)
    pysam.tabix_compress("a.vcf", "indexed.vcf.gz")
    pysam.tabix_index("indexed.vcf.gz", preset="vcf")
    write_vcf(*records, samples=SAMPLES)
    pysam.tabix_compress("a.vcf", "a.vcf.bgz")
    Path("gzip.vcf.gz").write_bytes(gzip.compress(path.read_bytes()))
    with pgenlib.PgenWriter(b"a.pgen", 41, 30) as writer:
        writer.append_biallelic_batch(np.where(CALLS < 0, -9, CALLS).T.astype(np.int8, "C"))
    write_pgen_tables(loci, 41)
    properties = dict(
        zip(["chromosome", "bp_position", "sid"], zip(*LOCI, strict=True), strict=True)
    )
    properties |= {"iid": SAMPLES, "allele_1": ["A"] * 30, "allele_2": ["G"] * 30}
    bed_reader.to_bed("a.bed", np.where(CALLS < 0, np.nan, CALLS), properties)


def read_calls(genotypes):
    return genotypes.read_columns(np.arange(len(genotypes.columns))).filled(-1)


def read_dosages(genotypes):
    return genotypes.read_dosages(np.arange(len(genotypes.columns)))


@pytest.mark.parametrize("name", FILE_NAMES)
def test_every_format_returns_the_written_calls(files, name, capfd):
    genotypes = read_genotypes(name)
    assert not capfd.readouterr().err
    assert genotypes.index.tolist() == SAMPLES
    columns = ["chromosome", "position", "counted_allele", "other_allele"]
    assert genotypes.variants.loc["rs25", columns].tolist() == ["chr2", 125, "A", "G"]
    assert not genotypes.has_dosages
    np.testing.assert_equal(read_dosages(genotypes), np.where(CALLS < 0, np.nan, CALLS))
    view = pickle.loads(pickle.dumps(genotypes.select_samples(SAMPLES[3::2])))
    positions = np.array([29, 4, 5, 4])
    np.testing.assert_equal(view.read_columns(positions).filled(-1), CALLS[3::2, positions])


@pytest.mark.parametrize("name", FILE_NAMES)
def test_filters_match_the_reference(files, name):
    values = pd.DataFrame(CALLS, columns=[locus[2] for locus in LOCI]).where(CALLS >= 0)
    frequency = values.mean() / 2
    is_inside = np.isin(np.arange(30), [*range(3, 8), *range(10, 30)])
    is_kept = is_inside & frequency.between(0.2, 0.8) & (values.count() / 41 >= 0.88)
    region = ["1:103-107", "chr1:110-1,000", "CHR2"]
    with gpudep.options(memory=10_000):
        genotypes = read_genotypes(name, maf=0.2, min_call_rate=0.88, region=region)
    genotypes = pickle.loads(pickle.dumps(genotypes))
    assert 3 < is_kept.sum() < 15
    assert genotypes.columns.tolist() == values.columns[is_kept].tolist()
    np.testing.assert_equal(read_calls(genotypes), CALLS[:, is_kept])


@pytest.mark.parametrize("name", ["a.pgen", "indexed.vcf.gz"])
def test_checkpointed_screen_equals_that_of_plink_1(files, name):
    options = {"n_resamples": 99, "rng": 1, "fwer": True}
    expected = gpudep.screen_features(read_genotypes("a.bed", region="1"), TARGET, **options)
    options["checkpoint"] = "run.npz"
    for _ in range(2):
        with gpudep.options(memory=30_000):
            actual = gpudep.screen_features(read_genotypes(name, region="1"), TARGET, **options)
        pd.testing.assert_frame_equal(actual, expected)
    first = read_genotypes(name, region="1:100-104")
    gpudep.screen_features(first, TARGET, checkpoint="region.npz")
    second = read_genotypes(name, region="1:105-109")
    with pytest.raises(InputError, match="data"):
        gpudep.screen_features(second, TARGET, checkpoint="region.npz")


def test_vcf_is_parsed_once_and_again_only_without_its_conversion(files, monkeypatch):
    directories = []
    convert_vcf = vcf_conversion.convert_vcf

    def record_conversion(path, regions, directory):
        directories.append(directory)
        convert_vcf(path, regions, directory)

    monkeypatch.setattr(vcf_conversion, "convert_vcf", record_conversion)
    genotypes = read_genotypes("a.vcf", region="2")
    copy = pickle.loads(pickle.dumps(genotypes))
    np.testing.assert_equal(read_calls(copy), read_calls(genotypes))
    assert len(directories) == 1
    del genotypes
    gc.collect()
    assert not directories[0].exists()
    np.testing.assert_equal(read_calls(copy), CALLS[:, 20:])


def test_multiallelic_records_are_split_in_vcf_and_pgen(caplog):
    loci = ["1 5 rs1 A G,T", "1 6 . C T"]
    vcf = write_vcf(f"{loci[0]} GT 1/2 2/2 0/1", f"{loci[1]} GT 0/0 ./1 1/1")
    offsets = np.array([0, 3, 5], np.uintp)
    with pgenlib.PgenWriter(b"a.pgen", 3, 2, allele_ct_limit=3) as writer:
        alleles = np.array([[1, 2, 2, 2, 0, 1], [0, 0, -9, -9, 1, 1]], np.int32)
        for row, allele_count in zip(alleles, np.diff(offsets), strict=True):
            writer.append_alleles(row, allele_ct=allele_count)
    write_pgen_tables(loci, 3)
    for path in [vcf, "a.pgen"]:
        genotypes = read_genotypes(path)
        assert genotypes.columns.tolist() == ["rs1:1:5:A:G", "rs1:1:5:A:T", "1:6:C:T"]
        assert genotypes.variants["counted_allele"].tolist() == ["G", "T", "T"]
        assert read_calls(genotypes).T.tolist() == [[1, 0, 1], [1, 2, 0], [0, -1, 2]]
    assert caplog.text.count("split 1 multi-allelic record") == 2
    assert "set 1 partly missing call" in caplog.text


def test_vcf_dosages_fall_back_to_calls_and_calls_to_dosages():
    path = write_vcf(
        "1 1 a A G GT 0/1 1/1 ./.",
        "1 2 b A G GT:DS 0/0:0.25 0/1 .:0.5",
        "1 3 c A G DS 1.9375 0.5 .",
        "X 4 d A G GT:DS 1:0.75 .:0.5 0/1:1.25",
        "1 5 e A G,T GT:DS 1/2:0.75,1.25 0/0:. 0/0:0,0.125",
        "1 6 f A G GT 0/0 0/1 1/1",
    )
    genotypes = read_genotypes(path)
    expected = [[1, 2, np.nan], [0.25, 1, 0.5], [1.9375, 0.5, np.nan], [1.5, 1, 1.25]]
    expected += [[0.75, 0, 0], [1.25, 0, 0.125], [0, 1, 2]]
    assert genotypes.has_dosages
    np.testing.assert_equal(read_dosages(genotypes).T, expected)
    np.testing.assert_equal(
        read_dosages(genotypes.select_samples(["b"])).T, np.c_[expected][:, [1]]
    )
    assert read_calls(genotypes)[:, 2].tolist() == [2, -1, -1]


def test_pgen_dosages_are_detected_after_the_first_block():
    count = 2**16 + 1
    with pgenlib.PgenWriter(b"a.pgen", 3, count, dosage_present=True) as writer:
        writer.append_biallelic_batch(np.ones((count - 1, 3), np.int8))
        writer.append_dosages(np.array([0.5, -9, 2], np.float32))
    write_pgen_tables([f"1 {index} v{index} A G" for index in range(count)], 3)
    genotypes = read_genotypes("a.pgen")
    dosages = genotypes.read_dosages(np.array([0, count - 1]))
    np.testing.assert_equal(dosages.T, [[1, 1, 1], [0.5, np.nan, 2]])


def test_psam_columns_and_compressed_pvar(files):
    with pa.output_stream("a.pvar.zst") as stream:
        stream.write(Path("a.pvar").read_bytes())
    Path("a.pvar").unlink()
    genotypes = read_genotypes("a.pvar.zst")
    assert len(genotypes.columns) == 30
    assert genotypes.samples.loc["s1"].to_dict() == {"sex": 2, "status": 2, "phenotype": 2}


X_RECORDS = [
    "X 1 par_rare A G GT 0/0 0/0 0/1",
    "X 2 par A G GT 0/1 0/0 0/1",
    "X 10 haploid A G GT 1 0 0/0",
    "X 11 inner A G GT 1/1 0/1 0/0",
    "X 12 haploid2 A G GT 0 . 0/1",
    "X 20 homozygous A G GT 1/1 0/0 0/1",
    "Y 5 y A G GT 1 0 .",
    "PAR2 30 named A G GT 0/1 0/0 0/0",
]


def test_haploid_calls_identify_males_and_pseudoautosomal_regions():
    path = write_vcf(*X_RECORDS)
    genotypes = read_genotypes(path)
    assert genotypes.samples["sex"].tolist() == [1, 1, 2]
    assert read_calls(genotypes)[:, 2].tolist() == [2, 0, 0]
    assert genotypes.columns[~genotypes.sex_linked].tolist() == ["par_rare", "par", "named"]
    assert read_genotypes(path, region="X:1-1").sex_linked.tolist() == [False]


def test_deletion_and_partly_haploid_x_imply_no_pseudoautosomal_region():
    diploid = [f"X {index * 10**7} v{index} A G GT 0/1 0/0 1/1" for index in range(1, 6)]
    haploid = [f"X {index} h{index} A G GT 1 0/0 0/1" for index in range(1, 6)]
    deletion = read_genotypes(write_vcf(haploid[0], *diploid))
    assert deletion.samples["sex"].isna().all()
    assert deletion.sex_linked.all()
    assert read_genotypes(write_vcf(*haploid, *diploid)).sex_linked.all()


def test_filters_count_males_once_on_x_and_ignore_females_on_y():
    genotypes = read_genotypes(write_vcf(*X_RECORDS))
    assert "haploid" in genotypes.filter_variants(maf=0.25).columns
    assert "haploid" not in genotypes.filter_variants(maf=0.26).columns
    assert "y" in genotypes.filter_variants(min_call_rate=1).columns


def test_diploid_x_needs_assigned_sexes():
    genotypes = read_genotypes(write_vcf("NC_000023.11 1 a A G GT 1/1 0/0 0/1"))
    with pytest.raises(InputError, match="assign_sex"):
        gpudep.screen_features(genotypes, [0, 1, 1])
    assigned = genotypes.assign_sex(pd.Series({"c": "F", "a": "male"}))
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(assigned)).samples["sex"].array, [1, np.nan, 2]
    )
    with pytest.raises(InputError, match="ambiguous"):
        genotypes.assign_sex(pd.Series({"a": 0, "b": 1}))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 6 b A G GT 0/0 0/1", "malformed after 1:5"),
        ("2 6 b A G GT 0/0 0/1", "malformed after 1:5"),
        ("2 6 b A G GT 0/0 0/1 0/", "after 1:5"),
        ("1 6 b A G GT:XY 0/0:1 0/1", "after 1:5"),
        ("2 6", "after 1:5"),
        ("2 x b A G GT 0/0 0/1 0/0", "after 1:5"),
        ("1 6 b A G DP 1 2 3", "1:6 .* no GT or DS"),
        ("1 6 b A G GT 0/0 0/2 0/0", "1:6 .* ALT does not list"),
        ("1 6 b A G GT 0/0 0/0/1 0/0", "polyploid"),
        ("1 6 b A G DS 0 1 2.5", "dosage below 0 or above"),
        ("1 6 b A G,T DS 0 1 2", "one value for each ALT"),
    ],
)
def test_invalid_record_is_located(record, message):
    with pytest.raises(InputError, match=message):
        read_genotypes(write_vcf("1 5 a A G GT 0/0 0/1 1/1", record))


@pytest.mark.parametrize("record", ["chr1 6 b A G GT 0/0 0/1", "chr1 6 b A G GT 0/0 0/1 0/"])
def test_invalid_record_is_rejected_in_an_indexed_query(record):
    write_vcf("chr1 5 a A G GT 0/0 0/1 1/1", record, declarations=DECLARATIONS)
    with pytest.raises(InputError, match="after chr1:5"):
        read_genotypes(pysam.tabix_index("a.vcf", preset="vcf"), region="1")


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize("byte_count", [3, 28])
def test_truncated_file_is_rejected(files, name, byte_count):
    Path(name).write_bytes(Path(name).read_bytes()[:-byte_count])
    with pytest.raises(InputError, match=r"truncated|Compressed file ended"):
        read_genotypes(name)


def test_mismatched_sample_count_is_rejected(files):
    write_pgen_tables([f"1 {index} v{index} A G" for index in range(30)], 40)
    with pytest.raises(InputError, match="another data set"):
        read_genotypes("a.pgen")
    with pytest.raises(InputError, match="13 columns"):
        read_genotypes(write_vcf("1 5 a A G GT 0/0 0/1 1/1 0/0"))


def test_empty_lines_and_windows_line_endings_are_accepted():
    path = write_vcf("1 5 a A G GT 0/0 0/1 1/1", "", "1 6 b A . GT 0/0 0/0 0/0")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert read_calls(read_genotypes(path)).T.tolist() == [[0, 1, 2], [0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a", {}, "Name one of them"),
        ("a.csv", {}, "not a .bed"),
        ("absent.vcf", {}, "no file"),
        ("a.bed", {"maf": 5}, "maf must be from 0 to 0.5"),
        ("a.bed", {"region": "1:9-3"}, "region must be"),
        ("a.bed", {"region": "3"}, "Every variant .* outside region"),
        ("a.vcf", {"region": "3"}, "no variants in region"),
    ],
)
def test_invalid_arguments_are_rejected(files, name, options, message):
    with pytest.raises(InputError, match=message):
        read_genotypes(name, **options)


def test_table_reader_names_the_genotype_reader(files):
    with pytest.raises(InputError, match="read_genotypes"):
        gpudep.read_table("a.vcf")
