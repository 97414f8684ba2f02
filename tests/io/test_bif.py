import random
import re

import numpy as np
import pandas as pd
import pytest

from gpudep import InputError, read_network
from gpudep.networks.model import BayesianNetwork

LAWN = """network lawn {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable hose {
  type discrete [ 2 ] { on, off };
}
variable grass {
  type discrete [ 3 ] { dry, damp, wet };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( hose | rain ) {
  (yes) 0.1, 0.9;
  (no) 0.4, 0.6;
}
probability ( grass | rain, hose ) {
  (yes, on) 0.0, 0.0, 1.0;
  (no, on) 0.1, 0.4, 0.5;
  (yes, off) 0.0, 0.3, 0.7;
  (no, off) 0.9, 0.1, 0.0;
}
"""
# Nodes, edges and free parameters.
REPOSITORY = {
    "asia": (8, 8, 18),
    "sachs": (11, 17, 178),
    "child": (20, 25, 230),
    "insurance": (27, 52, 1008),
    "mildew": (35, 46, 540_150),
    "alarm": (37, 46, 509),
    "barley": (48, 84, 114_005),
    "hailfinder": (56, 66, 2656),
    "hepar2": (70, 123, 1453),
    "win95pts": (76, 112, 574),
    "andes": (223, 338, 1157),
    "pigs": (441, 592, 5618),
    "link": (724, 1125, 14_211),
    "munin": (1041, 1397, 80_592),
}


@pytest.fixture
def parse_bif(tmp_path):
    def parse_bif(text):
        (tmp_path / "a.bif").write_bytes(text.encode())
        return read_network(tmp_path / "a.bif")

    return parse_bif


def get_contents(network):
    return [(node, *table[:2], table[2].tolist()) for node, table in network.tables.items()]


def test_rows_are_indexed_by_their_labels(parse_bif):
    grass = parse_bif(LAWN).tables["grass"]
    assert grass[:2] == (("dry", "damp", "wet"), ("rain", "hose"))
    assert grass.probabilities[:, 2].tolist() == [1.0, 0.7, 0.5, 0.0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", " "),
        ("network", "\ufeffnetwork"),
        (";\n", "; // a } remark\n"),
        ("variable", "/* a\n{ remark */ variable"),
        ("{\n", '{\n  property "position = (1; 2)" ;\n'),
        (",", ""),
        ("grass | rain, hose", "grass rain hose"),
        ("rain", '"rain"'),
        ("(no) 0.4", "default 0.4"),
        ("(yes) 0.1, 0.9;\n  (no) 0.4, 0.6;", "table 0.1 0.4 0.9 0.6;"),
        ("0.2,", "2e-1,"),
    ],
)
def test_dialects_return_the_same_network(parse_bif, old, new):
    assert old in LAWN
    assert get_contents(parse_bif(LAWN.replace(old, new))) == get_contents(parse_bif(LAWN))


def test_names_may_hold_spaces(parse_bif):
    network = parse_bif(LAWN.replace("rain", "heavy rain").replace("yes", "of course"))
    assert network.tables["heavy rain"].levels == ("of course", "no")


def test_rounded_rows_are_scaled_with_a_note(parse_bif, caplog):
    caplog.set_level("INFO", "gpudep")
    network = parse_bif(LAWN.replace("0.1, 0.4, 0.5", "0.33, 0.33, 0.33"))
    assert network.tables["grass"].probabilities[2] == pytest.approx([1 / 3] * 3)
    assert "'grass' are scaled" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("( rain ) {\n  table", "( rain | grass ) {\n  default", 19, "rain -> .* cycle"),
        ("( hose | rain )", "( hose | snow )", 15, "no variable 'snow'"),
        ("rain, hose )", "rain, rain )", 19, "listed twice"),
        ("( hose | rain )", "( rain )", 15, "probabilities already"),
        ("variable hose", "variable rain", 6, "declared twice"),
        ("[ 3 ]", "[ 4 ]", 10, "should list 4"),
        ("damp", "dry", 10, "different levels"),
        ("discrete [ 3 ]", "continuous", 10, "expected 'type discrete"),
        ("(no) 0.4", "(maybe) 0.4", 17, "'maybe' is not one of"),
        ("(no) 0.4", "(yes) 0.4", 17, "given twice"),
        ("(no, on)", "(no)", 21, "each of 2 parents"),
        ("  (no, on) 0.1, 0.4, 0.5;\n", "", 23, r"no probabilities for \(no, on\)"),
        ("0.4, 0.6", "0.4", 17, "expected 2 probabilities"),
        ("0.4, 0.6", "0.4, 0.7", 17, "sum to 1.1"),
        ("0.4, 0.6", "-0.4, 1.4", 17, "negative"),
        ("0.4, 0.6", "1, nan", 17, "sum to nan"),
        ("0.4, 0.6", "0.4, six", 17, "'six'"),
        ("0.1, 0.9;", "0.1, 0.9", 16, "expected"),
    ],
)
def test_errors_report_the_line(parse_bif, old, new, line, message):
    with pytest.raises(InputError, match=f"line {line}: .*{message}"):
        parse_bif(LAWN.replace(old, new))


def test_truncation_at_any_offset_is_rejected(parse_bif):
    for end in range(1, len(LAWN) - 1):
        with pytest.raises(InputError, match=r"line \d+"):
            parse_bif(LAWN[:end])


def test_oversized_table_is_rejected_before_allocation(parse_bif):
    names = [f"v{number}" for number in range(70)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in names)
    with pytest.raises(InputError, match=r"line 71: .*limit"):
        parse_bif(text + f"probability ( v0 | {', '.join(names[1:])} ) {{ default 0.5, 0.5; }}")


def test_corrupt_file_returns_valid_network_or_input_error(parse_bif):
    rng = random.Random(0)
    tokens = re.findall(r"[\w.]+|\s+|.", LAWN)
    strangers = ['"', "/*", "//", "default", "property", "inf", "0", "9" * 30, "\\", "é", ""]
    error_count = 0
    for _ in range(2000):
        damaged = tokens.copy()
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(tokens))] = rng.choice(rng.choice([tokens, strangers]))
        try:
            network = parse_bif("".join(damaged))
        except InputError:
            error_count += 1
        else:
            assert np.isfinite(network.log_likelihood(network.sample(5, rng=0)))
    assert 1000 < error_count < 2000


def test_special_characters_survive_a_round_trip(tmp_path):
    levels = ["(0, 1]", 'say "no"', "a//b", "back\\n", "two\nlines", " padded ", "", "größe"]
    data = pd.DataFrame({"a | b; {c}": levels, "table": levels[::-1], "x y": ["u v"] * 8})
    network = BayesianNetwork.fit({"table": ["a | b; {c}", "x y"]}, data)
    network.write(tmp_path / "a.bif.gz")
    assert get_contents(read_network(tmp_path / "a.bif.gz")) == get_contents(network)


@pytest.mark.parametrize("name", REPOSITORY)
def test_the_repository_loads_and_survives_a_round_trip(data_dir, tmp_path, name):
    network = read_network(data_dir / "networks" / f"{name}.bif.gz")
    assert (len(network.nodes), len(network.edges), network.n_parameters) == REPOSITORY[name]
    network.write(tmp_path / "a.bif")
    assert get_contents(read_network(tmp_path / "a.bif")) == get_contents(network)


def test_pyagrum_reads_what_is_written(parse_bif, tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    parse_bif(LAWN).write(tmp_path / "b.bif")
    theirs = pyagrum.loadBN(str(tmp_path / "b.bif"))
    assert theirs.cpt("grass")[{"rain": "yes", "hose": "off"}] == pytest.approx([0, 0.3, 0.7])
