from pathlib import Path

import gpudep.networks


def test_networks_does_not_import_io():
    paths = list(Path(gpudep.networks.__file__).parent.rglob("*.py"))
    assert paths
    assert [path for path in paths if "gpudep.io" in path.read_text("utf-8")] == []
