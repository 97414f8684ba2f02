import gzip
import logging

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a named file and returns its path."""

    def write_content(content, name="data.csv"):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write_content


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, logger="gpudep")
    return caplog
