"""Terminal output: help, the demo, the manual's examples and aligned tables."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpudep
from gpudep.backends.verification import CASES
from gpudep.cli import doctor

CHECKOUT = Path(__file__).parents[2]
MANUAL = (CHECKOUT / "docs/commands.md").read_text("utf-8")
COMMANDS = [
    "demo",
    "test",
    "screen",
    "pairs",
    "pathways",
    "learn",
    "sample",
    "evaluate",
    "query",
    "doctor",
]
SCREEN = "screen survey.csv --target cough --method permutation --permutations 999"


def test_every_option_in_the_manual_exists(run):
    helps = [run(f"{command} --help") for command in COMMANDS]
    assert [result.status for result in helps] == [0] * len(COMMANDS)
    plain = re.sub(r"\x1b\[[\d;]*m", "", "".join(result.out for result in helps))
    named, offered = (set(re.findall(r"--[a-z][a-z-]+", text)) for text in (MANUAL, plain))
    assert not named - offered


def test_the_examples_in_the_manual_run(run):
    lines = re.findall(r"^gpudep (.*)", MANUAL.replace("\\\n", ""), re.MULTILINE)
    assert {line.split()[0] for line in lines} == set(COMMANDS) - {"demo", "doctor"}
    for line in lines:
        result = run(line)
        assert result.status == 0, result.err
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")


def test_demo_detects_simulated_signals_and_preserves_other_files(run):
    status, out, _ = run("demo fresh")
    _, plain, given, pathways = re.split(r"\$ gpudep", out)
    assert status == 0
    assert plain.index("yellow_fingers") < plain.index("pollution")
    assert given.index("yellow_fingers") > given.index("pollution")
    leading = re.findall(r"^[A-Z_\d]{8,}", pathways, re.MULTILINE)[:3]
    assert set(leading) == {"RISES_WITH_STAGE", "SPREADS_OUT", "MOVES_IN_STEP"}
    Path("survey.csv").write_text("mine")
    assert (run("demo .").status, Path("survey.csv").read_text()) == (2, "mine")


def test_doctor_detects_an_incorrect_result(run, monkeypatch):
    assert re.search("^cpu +works", run("doctor").out, re.MULTILINE)
    monkeypatch.setattr(doctor, "_TEA", [[4, 0], [0, 4]])
    status, out, _ = run("doctor")
    assert status == 1
    assert re.search("^cpu +FAILED", out, re.MULTILINE)


@pytest.mark.usefixtures("cuda")
def test_the_doctor_compares_a_gpu_with_the_cpu(run):
    result = run("doctor")
    assert result.out.count("agrees with the CPU") >= len(CASES)
    assert "FAILED" not in result.out


def test_bounds_are_marked_and_truncation_is_reported(run):
    _, _, *rows, footer = run(f"{SCREEN} --top 4").out.splitlines()
    assert ["≤ 0.001" in row for row in rows] == [True, True, True, False]
    assert footer.startswith("4 of 7 rows")


def test_bound_of_a_single_test_is_marked(run):
    line = "test survey.csv smoking cough --method permutation --permutations 99 --top 1"
    assert re.search(r"^pvalue_is_bound +True", run(line).out, re.MULTILINE)


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from gpudep.cli import main; main(['pathways', '--help']); "
        "sys.exit(bool({'numpy', 'pandas', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT).returncode == 0


def test_every_contrast_fits(run):
    study = "expression.tsv --samples samples.csv --group stage --gene-sets sets.gmt"
    names = "--merge 'I=Stage one,II=Stage two,III=Stage three'"
    draws = "--method permutation --permutations 99"
    lines = run(f"pathways {study} {names} {draws} --contrasts all --top 2").out.splitlines()
    assert lines[2].count("vs Stage") == 3
    assert max(map(len, lines)) <= 100


def test_control_characters_in_names_are_replaced(run):
    Path("odd.csv").write_text("a,[red]b\x1b[2J\n" + "x,u\ny,v\n" * 5)
    out = run("screen odd.csv --target a --method asymptotic --top 1").out
    assert "[red]b [2J" in out


@pytest.mark.parametrize(("error_type", "status"), [(KeyboardInterrupt, 130), (MemoryError, 2)])
def test_interrupted_run_writes_nothing(run, monkeypatch, error_type, status):
    def raise_error(*_, **__):
        raise error_type

    monkeypatch.setattr(gpudep, "screen_features", raise_error)
    assert run(f"{SCREEN} -o result.csv").status == status
    assert not Path("result.csv").exists()


@pytest.mark.usefixtures("run")
def test_subprocess_with_ascii_output_encoding():
    Path("towns.bif").write_text(
        "variable town { type discrete [2] {Köln, Bonn}; }\nprobability (town) { table 1, 0; }",
        "utf-8",
    )
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(CHECKOUT)}
    command = [sys.executable, "-m", "gpudep", "sample", "towns.bif", "-n", "2", "--top", "2"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout.count("K?ln")) == (0, 2), result.stderr
