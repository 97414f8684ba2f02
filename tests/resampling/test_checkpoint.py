import errno
import itertools
import json
import os
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import gpudep
from gpudep import InputError
from gpudep.resampling.checkpoint import archive, store
from tests.resampling.uniform_study import Interrupted, assert_same, make_mixed_study

STORED = Path(__file__).with_name("version_1.npz")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run[1].npz"


@pytest.fixture
def saving_always(monkeypatch):
    monkeypatch.setattr(store, "_MIN_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(store, "_SAVE_INTERVAL_FACTOR", 0)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def keep_significant(columns):
    return {name: column[columns["pvalue"] < 0.01] for name, column in columns.items()}


@pytest.mark.usefixtures("saving_always")
@pytest.mark.parametrize("seed", range(8))
def test_interrupted_and_rechunked_runs_give_the_uninterrupted_result(path, seed):
    rng, study = (
        np.random.default_rng(seed),
        make_mixed_study(components=1 + seed % 2, with_maxima=seed < 3),
    )
    keep = keep_significant if seed > 5 else None
    expected, interruptions = study.run(700, keep=keep), 0
    while True:
        attempt = study.copy_with(steps_left=rng.integers(1, 6), block=rng.integers(50, 300))
        try:
            actual = attempt.run(700, chunk_count=rng.integers(1, 6), keep=keep, checkpoint=path)
            break
        except Interrupted:
            interruptions += 1
    assert interruptions > 1
    assert_same(actual, expected)


@pytest.mark.usefixtures("saving_always")
def test_no_draw_or_tail_is_made_twice(path):
    complete, first, second = make_mixed_study(), make_mixed_study(steps_left=9), make_mixed_study()
    complete.run()
    with pytest.raises(Interrupted):
        first.run(checkpoint=path)
    second.run(chunk_count=3, checkpoint=path)
    assert first.work_done["tails"]
    for work in ["draws", "tails"]:
        assert first.work_done[work] + second.work_done[work] == complete.work_done[work]


def test_a_finished_run_is_not_even_prepared_again(path):
    expected, again = make_mixed_study().run(chunk_count=4, checkpoint=path), make_mixed_study()
    assert_same(again.run(checkpoint=path), expected)
    assert not any(again.work_done.values())


@pytest.mark.parametrize("with_maxima", [False, True])
def test_more_permutations_extend_a_run(path, with_maxima):
    studies = [make_mixed_study(with_maxima=with_maxima) for _ in range(3)]
    studies[0].run(300, checkpoint=path)
    assert_same(studies[1].run(20_000, chunk_count=2, checkpoint=path), studies[2].run(20_000))
    assert (
        studies[0].work_done["draws"] + studies[1].work_done["draws"]
        == studies[2].work_done["draws"]
    )


@pytest.mark.parametrize(
    ("other", "plan", "message"),
    [
        (make_mixed_study(seed=2), (), "seed=1, not 2"),
        (make_mixed_study(24), (), "different data"),
        (
            make_mixed_study(with_maxima=True),
            (2000, "permutation"),
            "fwer=False, not True; method='auto'",
        ),
        (make_mixed_study(), (100,), "already holds 2,000 permutations"),
    ],
)
def test_another_study_is_rejected_and_the_file_left_intact(path, other, plan, message):
    make_mixed_study().run(checkpoint=path)
    saved = path.read_bytes()
    with pytest.raises(InputError, match=message):
        other.run(*plan, checkpoint=path)
    assert path.read_bytes() == saved


def test_corruption_is_rejected_unless_it_is_harmless(path):
    expected = make_mixed_study(with_maxima=True).run(50, checkpoint=path)
    complete, rng, rejected_count = path.read_bytes(), np.random.default_rng(0), 0
    cut = [complete[:size] for size in rng.integers(len(complete), size=20)]
    flipped = [
        complete[:at] + bytes([complete[at] ^ 1 << rng.integers(8)]) + complete[at + 1 :]
        for at in rng.integers(len(complete), size=300)
    ]
    for damaged in [b"", b"a,b\n1,2\n", *cut, *flipped]:
        path.write_bytes(damaged)
        try:
            assert_same(make_mixed_study(with_maxima=True).run(50, checkpoint=path), expected)
        except InputError as error:
            rejected_count += "is damaged" in str(error)
            assert path.read_bytes() == damaged
    assert rejected_count > 200


def test_a_later_version_is_rejected(path):
    with ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "gpudep checkpoint", "version": 2}))
    with pytest.raises(InputError, match="version 2"):
        make_mixed_study().run(checkpoint=path)


def test_a_full_disk_leaves_the_last_checkpoint(path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_mixed_study().run(100, checkpoint=path)
    saved = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match=r"No space left on device\. The previous file is intact"):
        make_mixed_study().run(200, checkpoint=path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [saved]


def test_an_unusable_path_fails_at_the_first_step(tmp_path):
    for unusable in [tmp_path / "absent/run.npz", tmp_path, tmp_path / ("x" * 300), True]:
        with pytest.raises(InputError, match="checkpoint"):
            make_mixed_study(steps_left=1).run(checkpoint=unusable)


def test_what_a_killed_save_left_is_removed(path):
    path.with_name(f".{path.name}.0123abcd.partial").touch()
    make_mixed_study().run(checkpoint=path)
    assert list(path.parent.iterdir()) == [path]


def test_slow_saves_are_rare(path, monkeypatch):
    saves = []
    monkeypatch.setattr(store, "monotonic", itertools.count().__next__)  # a second a step
    monkeypatch.setattr(store, "write_archive", lambda *arguments: saves.append(1))
    with gpudep.options(threads=1):  # More threads take longer steps.
        make_mixed_study(block=1).run(300, "permutation", checkpoint=path)
    assert 5 < len(saves) <= 2 + 300 / 30


def run_stored_study(n_resamples, **options):
    """`run_stored_study(100, rng=7, checkpoint=STORED)` wrote the stored file."""
    tables = [[[30, 1], [1, 30]], [[9, 4], [5, 8]], [[12, 3], [5, 10]], [[4, 0], [6, 0]]]
    return gpudep.table_test(tables, n_resamples=n_resamples, **options)


@pytest.mark.parametrize("n_resamples", [100, 5000])
def test_a_stored_checkpoint_of_version_1_resumes_with_its_seed(path, n_resamples):
    shutil.copy(STORED, path)
    actual, expected = (
        run_stored_study(n_resamples, checkpoint=path),
        run_stored_study(n_resamples, rng=7),
    )
    assert actual.seed == 7
    assert np.allclose(actual.pvalue, expected.pvalue, rtol=1e-12, atol=0, equal_nan=True)
    assert np.array_equal(actual.n_resamples, expected.n_resamples)
    assert list(actual.method) == list(expected.method)


def test_a_second_run_on_a_checkpoint_in_use_is_rejected(path):
    def start_second_run(columns):
        with pytest.raises(InputError, match="in use"):
            make_mixed_study().run(checkpoint=path)
        return columns

    assert_same(
        make_mixed_study().run(keep=start_second_run, checkpoint=path), make_mixed_study().run()
    )
    assert_same(make_mixed_study().run(checkpoint=path), make_mixed_study().run())


def test_a_checkpoint_of_a_corrected_statistic_is_kept_and_recomputed(path, caplog):
    def run_corrected(study):
        return study.run(checkpoint=path, revision="new scale")

    make_mixed_study().run(checkpoint=path)
    header = archive.read_header(path)
    del header["identity"]["revision"]  # as release 0.1.0 wrote it
    archive.write_archive(path, header, archive.read_arrays(path, header))
    saved, study, fresh = path.read_bytes(), make_mixed_study(), make_mixed_study()
    with pytest.raises(InputError, match="seed=1, not 2"):
        run_corrected(make_mixed_study(seed=2))
    assert_same(run_corrected(study), fresh.run())
    assert study.work_done == fresh.work_done
    assert path.with_suffix(".superseded-1.npz").read_bytes() == saved
    assert "new scale" in caplog.text
