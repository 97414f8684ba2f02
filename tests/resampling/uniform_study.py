"""A study of uniform statistics, whose true p-values are known and whose work can be watched."""

import os
import signal
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from gpudep.backends.selection import CPU, Choice
from gpudep.resampling.batch import Batch, BlockCounts, Cost
from gpudep.resampling.chunks import split_evenly
from gpudep.resampling.execution import run_study
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.stopping import Plan
from gpudep.resampling.study import Study
from gpudep.resampling.tails.tail import Tail


class Interrupted(BaseException):
    pass


def hash_to_uniform(*counters):
    """A hash of the counters, which broadcast."""
    state = np.zeros(1, np.uint64)
    for counter in counters:
        state = state + np.asarray(counter).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state / 2.0**64


@dataclass
class UniformStudy:
    pvalues: np.ndarray  # (components, tests)
    seed: int = 1
    exit_draws: int = 0
    unavailable_tails: tuple = ()
    with_maxima: bool = False
    block: int = 10**9  # the most draws in a block
    device: tuple = (np.inf, np.inf)  # the tests, and the tests times draws, that fit in memory
    steps_left: float = np.inf  # blocks and tails before an interruption
    fatal_draw: int = (
        -1
    )  # The first process to reach it is killed, and leaves a record in `directory`.
    directory: Path | None = None
    pause: float = 0.0
    work_done: dict = field(default_factory=lambda: {"prepared": 0, "draws": 0, "tails": 0})

    def __setstate__(self, state):
        vars(self).update(state)
        self.record_event("arrived")

    def record_event(self, event):
        if self.directory:
            with (self.directory / event).open("a") as file:
                print(os.getpid(), file=file)

    def prepare_batch(self, tests, backend):
        if tests.stop - tests.start > self.device[0]:
            raise MemoryError
        self.work_done["prepared"] += tests.stop - tests.start
        return UniformBatch(self, np.arange(tests.start, tests.stop))

    def count_step(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise Interrupted

    def build_study(self, n_resamples=2000, method="auto", chunk_count=1, keep=None):
        plan = Plan.from_method(method, n_resamples, None if self.with_maxima else 64)
        slices = split_evenly(slice(0, self.pvalues.shape[1]), chunk_count)
        return Study(slices, self.prepare_batch, plan, keep)

    def run(self, *plan, client=None, checkpoint=None, revision=None, **study_options):
        study = self.build_study(*plan, **study_options)
        options = RunOptions(rng=self.seed, client=client, checkpoint=checkpoint)
        identity = Identity("toy", {"data": self.pvalues}, {"fwer": self.with_maxima}, revision)
        return run_study(study, Choice(CPU, "a test"), options, identity)

    def copy_with(self, **changes):
        return replace(self, work_done=dict.fromkeys(self.work_done, 0), **changes)


class UniformBatch(Batch):
    def __init__(self, config, indices):
        self.config, self.indices, self.threshold = config, indices, 1 - config.pvalues[:, indices]
        note = np.array([f"test {number % 3}" for number in indices], object)
        self.columns = {"statistic": self.threshold[0], "note": note}

    def estimate_cost(self, tests):
        return Cost(5e8 / self.config.block, 1)

    def sample_statistics(self, backend, tests, draws):
        counters = self.config.seed, self.indices[tests, None], np.arange(draws.start, draws.stop)
        return [hash_to_uniform(component, *counters) for component in range(len(self.threshold))]

    def count_exceedances(self, backend, tests, draws):
        config = self.config
        if len(tests) * len(draws) > config.device[1]:
            raise MemoryError
        config.count_step()
        config.record_event("drew")
        time.sleep(config.pause)
        if config.fatal_draw in draws and not (config.directory / "killed").exists():
            config.record_event("killed")
            os.kill(os.getpid(), signal.SIGKILL)
        config.work_done["draws"] += len(tests) * len(draws)
        maxima = (
            self.sample_statistics(backend, tests, draws)[0].max(axis=0)
            if config.with_maxima
            else None
        )
        return BlockCounts(super().count_exceedances(backend, tests, draws).exceedances, maxima)

    def compute_asymptotic_pvalues(self):
        return 1 - self.threshold

    def choose_exit_draws(self):
        return self.config.exit_draws

    def estimate_tail(self, test, component):
        self.config.count_step()
        if (component, self.indices[test]) in self.config.unavailable_tails:
            return None
        self.config.work_done["tails"] += 1
        return Tail(self.config.pvalues[component, self.indices[test]], "splitting", 1e-9)


def make_mixed_study(tests=23, components=1, **options):
    """P-values from 1e-6 to 1, and a test with nothing to draw."""
    pvalues = 10 ** np.random.default_rng(tests).uniform(-6, 0, (components, tests))
    pvalues[:, 3:4] = np.nan
    return UniformStudy(pvalues, **options)


def assert_same(actual, expected):
    assert list(actual.columns) == list(expected.columns)
    for name, column in expected.columns.items():
        assert_array_equal(actual.columns[name], column, name, strict=True)
    assert_array_equal(actual.maxima, expected.maxima)
