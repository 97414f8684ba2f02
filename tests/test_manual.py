"""The examples in the manual and in the docstrings run."""

import doctest
import importlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudep

CHECKOUT = Path(__file__).parents[1]
CLUSTER_PACKAGES = "dask_cuda", "dask_jobqueue"


def extract_examples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [block for block in blocks if not any(name in block for name in CLUSTER_PACKAGES)]


PAGES = [
    page
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    if extract_examples(page)
]
MODULES = [
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts)
    for path in CHECKOUT.glob("gpudep/**/*.py")
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """Write the files that the examples read to the working directory."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    ids = [f"s{number}" for number in range(60)]
    names = ["asia", "smoke", "tub", "lung", "xray", "disease", "income", "region"]
    table = pd.DataFrame(rng.integers(2, size=(60, 8)), columns=names)
    table.to_parquet("survey.parquet")
    gpudep.learn_network(table, required=[("smoke", "lung")]).fit(table).write("alarm.bif")
    table.set_axis(ids).to_csv("clinical.csv", index_label="id")
    pd.DataFrame(rng.normal(size=(3, 60)), ["TP53", "MYC", "KRAS"], ids).to_csv(
        "rnaseq.tsv.gz", sep="\t"
    )
    pytest.importorskip("bed_reader").to_bed(
        "mice.bed", rng.integers(3, size=(60, 5), dtype=np.int8)
    )
    Path("mice.fam").write_text(
        "".join(f"f {name} 0 0 {1 + i % 2} {1 + i // 30}\n" for i, name in enumerate(ids))
    )
    return table


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_page_examples(page, survey, request):
    names = {"__name__": "__main__", "gpudep": gpudep, "data": survey}
    for block in extract_examples(page):
        if "import cupy" in block:
            request.getfixturevalue("cuda")
        if block.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(block, names, page.name, None, None)
            assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
            names = session.globs
        else:
            exec(block, names)
        Path("run.npz").unlink(missing_ok=True)  # Examples do not share a checkpoint.


@pytest.mark.parametrize("module", sorted(MODULES))
def test_docstring_examples(module):
    outcome = doctest.testmod(importlib.import_module(module), extraglobs={"gpudep": gpudep})
    assert outcome.attempted
    assert not outcome.failed
