"""From a caller's `rng` to the keys of the counter-based streams."""

import hashlib
import secrets

import numpy as np

from gpudep.errors import check_count

Rng = int | np.random.Generator | None


def resolve_seed(rng: Rng) -> int:
    """Return the seed that repeats the run. A new one is exact in JSON and spreadsheets."""
    if rng is None:
        return secrets.randbits(48)
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**48))
    return check_count("rng, unless it is a Generator or None,", rng, minimum=0)


def derive_key(*parts: object) -> np.uint64:
    """A key for one purpose, independent of those for all others."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))
