import io
import shlex
from typing import NamedTuple

import pandas as pd
import pytest

from gpudep.cli import main
from gpudep.cli.simulated import simulate_files


class RunResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), sep="\t")


@pytest.fixture(scope="session")
def files():
    return simulate_files()


@pytest.fixture
def run(files, tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in a directory that holds the demo's files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)

    def run(line):
        capsys.readouterr()
        return RunResult(main(shlex.split(line)), *capsys.readouterr())

    return run
