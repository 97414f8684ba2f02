import pytest

from gpudep.categorical import independence
from gpudep.categorical.tables import Tables


@pytest.fixture
def always_permute(monkeypatch):
    """Single tests permute the requested measure, even if it is constant or strata are small."""
    monkeypatch.setattr(Tables, "exclude_constant_statistics", lambda self: None)
    monkeypatch.setattr(independence, "can_use_cmh", lambda measure: False)
