"""Benchmark cases, their timing, and their table rows."""

import math
import time
import timeit
from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple


class Seconds(float):
    """The return value of a run that times itself, or whose time is a published figure."""


class Case(NamedTuple):
    """`build` creates the input and returns {"gpudep": call, peer: call, ...}."""

    name: str
    build: Callable[[], dict[str, Callable[[], object]]]
    ratio: float | None = 1.0  # target: minimum speed-up over the fastest peer
    seconds: float | None = None  # alternative target: maximum duration


class Measurement(NamedTuple):
    case: Case
    seconds: float
    peers: dict[str, float]

    @property
    def meets_target(self):
        if self.case.seconds is not None:
            return self.seconds <= self.case.seconds
        return bool(self.peers) and min(self.peers.values()) / self.seconds >= self.case.ratio

    def format_row(self, with_target=True):
        case = self.case
        peer = min(self.peers, key=self.peers.get, default=None)
        target = f"{case.ratio:,g}×" if case.seconds is None else f"{case.seconds:g} s"
        peer_cells = (
            [peer, format_seconds(self.peers[peer]), _format_ratio(self.peers[peer] / self.seconds)]
            if peer
            else [""] * 3
        )
        verdict = (
            "met" if self.meets_target else "**missed**" if peer or case.seconds else "no peer here"
        )
        cells = [case.name, format_seconds(self.seconds), *peer_cells]
        return f"| {' | '.join(cells + [target, verdict] * with_target)} |"


PAGE_HEADER = "| Workload | gpudep | Fastest peer | Peer | Ratio |\n|---|--:|---|--:|--:|"
HEADER = (
    "| Workload | gpudep | Fastest peer | Peer | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|"
)


def measure_case(case, time_budget=1.5):
    """Return the minimum of up to 25 runs after a warm-up, interleaved to equalise noise.

    Each tool runs for about `time_budget` seconds, and at least three times if a run is under 6 s.
    """
    runs = case.build()
    runs["gpudep"]()
    best = dict.fromkeys(runs, math.inf)
    for repeat in range(25):
        for name, run in runs.items():
            if not repeat or repeat * best[name] < time_budget or (repeat < 3 and best[name] < 6):
                start = time.perf_counter()
                result = run()
                seconds = result if isinstance(result, Seconds) else time.perf_counter() - start
                best[name] = min(best[name], seconds)
    return Measurement(case, best.pop("gpudep"), best)


def measure_min_time(run):
    return min(timeit.repeat(run, number=1, repeat=3))


def format_package(package, suffix=""):
    return f"{package} {version(package)} {suffix}".strip()


def _format_ratio(ratio):
    return f"{ratio:.3g}×" if ratio < 100 else f"{ratio:,.0f}×"


def format_seconds(seconds):
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms"
    return f"{float(f'{seconds:.3g}'):,g} s"
