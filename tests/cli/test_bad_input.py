from pathlib import Path

import pytest

PATHWAYS = "pathways m.csv --samples s.csv --group g --gene-sets x.gmt"
SCREEN = "screen t.csv --target a"
GOOD = {
    "m.csv": "gene,s1,s2,s3,s4\nA,1.5,2.5,3.5,4.5\nB,2.5,0.5,1.5,3.5\n",
    "s.csv": "id,g\ns1,x\ns2,x\ns3,y\ns4,y\n",
    "x.gmt": "SET\tnote\tA\tB\n",
    "t.csv": "a,b\nx,u\ny,v\nx,v\n",
}
CYCLE = (
    "variable a { type discrete [2] {x, y}; }\nvariable b { type discrete [2] {x, y}; }\n"
    "probability (a | b) { (x) .5, .5; (y) .5, .5; }\n"
    "probability (b | a) { (x) .5, .5; (y) .5, .5; }\n"
)
CASES = {
    "ragged rows": (SCREEN, {"t.csv": "a,b\nx,u\ny\nx,v\ny,v\n"}, "Line 3 of t.csv has 1 field "),
    "empty file": (SCREEN, {"t.csv": ""}, "t.csv is empty"),
    "missing file": ("screen none.csv --target a", {}, "Cannot read none.csv"),
    "encoding": (f"{SCREEN} --encoding utf-8", {"t.csv": "a,b\nKöln,u\ny,v\n"}, "not utf-8 text"),
    "unknown column": ("screen survey.csv --target coughs", {}, "Did you mean 'cough'?"),
    "unknown value": (f"{SCREEN} --where b=w", {}, "no value 'w'"),
    "one level": (SCREEN, {"t.csv": "a,b\nx,u\nx,v\n"}, "fewer than two levels"),
    "measurements": (
        f"{SCREEN} --measure dcor",
        {"t.csv": "a,b\nx,0.5\ny,1.7\n"},
        "Bin it with --bin",
    ),
    "text to bin": (f"{SCREEN} --bin b", {"t.csv": "a,b\nx,1\ny,2 kg\nx,3\n"}, "such as '2 kg'"),
    "two roles": (f"{SCREEN} --given a", {}, "named twice"),
    "fwer without draws": (f"{SCREEN} --fwer --method asymptotic", {}, "--fwer needs"),
    "words as measurements": ("test t.csv a b --continuous", {}, "leave out --continuous"),
    "no third column": ("test t.csv a b --kind partial", {}, "with --given"),
    "filtered matrix": ("pairs t.csv --matrix --max-pvalue 0.1", {}, "keeps every pair"),
    "figure format": (f"{SCREEN} --plot p.doc", {}, ".png"),
    "report format": (f"{SCREEN} --report r.pdf", {}, "in .html"),
    "one group": (PATHWAYS, {"s.csv": GOOD["s.csv"].replace("y", "x")}, "two groups"),
    "no groups": (PATHWAYS, {"s.csv": "id,g\ns1,NA\ns2,NA\n"}, "'g' has no value"),
    "other samples": (PATHWAYS, {"s.csv": "id,g\np1,x\np2,y\n"}, "No sample of m"),
    "other genes": (PATHWAYS, {"x.gmt": "SET\tnote\tTP53\n"}, "No gene of the sets"),
    "nameless genes": (PATHWAYS, {"m.csv": "gene,s1,s3\n,1.5,2.5\n,2.5,0.5\n"}, "has a name"),
    "text in a matrix": (PATHWAYS, {"m.csv": GOOD["m.csv"].replace("0.5", "low")}, "text 'low'"),
    "infinity": (PATHWAYS, {"m.csv": GOOD["m.csv"].replace("0.5", "inf")}, "inf for gene 'B'"),
    "too few labels": (
        "pathways m.csv --samples s.cls --gene-sets x.gmt",
        {"s.cls": "3 2 1\n# x y\nx x y\n"},
        "3 labels, but the matrix has 4",
    ),
    "correlations of text": (
        "learn t.csv --measure pearson",
        {"t.csv": "a,b\nx,0.5\ny,1.7\nx,2.1\n"},
        "--measure adaptive",
    ),
    "incomplete arc": ("learn t.csv --require a", {}, "FROM,TO"),
    "cycle": ("sample n.bif -n 5", {"n.bif": CYCLE}, "line 4"),
    "truncated network": ("sample n.bif -n 5", {"n.bif": CYCLE[:70]}, "line 2"),
    "nothing to score against": ("evaluate t.csv", {}, "--true"),
}


@pytest.mark.parametrize(("line", "invalid_files", "message"), CASES.values(), ids=CASES)
def test_invalid_input_reports_one_error_and_preserves_output(run, line, invalid_files, message):
    for name, text in (GOOD | invalid_files | {"old.csv": "earlier"}).items():
        Path(name).write_text(text, "cp1252")
    before = sorted(Path().iterdir())
    status, out, err = run(f"{line} -q -o old.csv")
    assert (status, out) == (2, "")
    (error,) = err.splitlines()
    assert error.startswith("Error: ")
    assert message in error
    assert (Path("old.csv").read_text(), sorted(Path().iterdir())) == ("earlier", before)


def test_an_input_is_never_overwritten(run, files):
    Path("link.csv").hardlink_to("survey.csv")
    for name in ["survey.csv", "link.csv"]:
        assert "is also an input" in run(f"screen survey.csv --target cough -o {name}").err
    assert Path("survey.csv").read_bytes() == files["survey.csv"]


@pytest.mark.parametrize(
    "option", ["--permutations 1.5", "--memory lots", "--seed -1", "--colour", "--measure none"]
)
def test_error_names_the_invalid_option(run, option):
    status, _, err = run(f"screen survey.csv --target cough {option}")
    assert status == 2
    assert option.split()[0].lstrip("-") in err
