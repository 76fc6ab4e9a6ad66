"""Groups, sweeps and studies that a signal or a full disk stops."""

import errno
import os
import signal
from pathlib import Path

import pytest
from fixtures.many import TINY, final

import rlcli
from rlcli.experiments import groups, tuning
from rlcli.experiments.execution import local_pool
from rlcli.store.folder import find_runs
from rlcli.store.retention import CheckpointKeeper

SMALL = TINY | {"steps": 200}
SPACE = {"agent.gamma": [0.9, 0.99]}
START = {
    "group": lambda out: rlcli.train(SMALL, seeds=3, jobs=1, out=out),
    "sweep": lambda out: rlcli.sweep(SMALL, SPACE, seeds=2, jobs=1, out=out),
    "study": lambda out: rlcli.tune(SMALL, space=SPACE, trials=2, seeds=2, fresh_seeds=1, jobs=1, out=out),
}


class StopAfterOneRun(rlcli.GroupWatcher):
    def run_ended(self, result):
        signal.raise_signal(signal.SIGTERM)


def fill_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("kind", ["group", "sweep"])
def test_every_seed_reaches_the_new_total_and_two_budgets_are_never_pooled(kind):
    START[kind]("e")
    with pytest.raises(rlcli.Stopped) as stopped:
        rlcli.resume("e", ["eval.episodes=2"], steps=400, jobs=1, watcher=StopAfterOneRun())
    extended, *waiting = stopped.value.result.runs
    assert (extended.steps, {run.steps for run in waiting}) == (400, {200})
    [entry] = rlcli.list_runs(".")
    assert (entry.status, entry.finished) == ("interrupted", 1)
    if kind == "group":
        assert entry.mean_return == extended.mean_return
        assert rlcli.evaluate("e", episodes=1).unfinished == [run.run for run in waiting]

    with pytest.raises(rlcli.InputError, match="steps"):  # a refused total does not replace the one before
        rlcli.resume("e", ["steps=many"], jobs=1)
    assert rlcli.resume("e", jobs=1).status == "finished"
    assert {(run.record().steps, len(run.record().returns)) for run in find_runs(Path("e"))} == {(400, 2)}


def test_a_group_follows_its_longest_seed():
    START["group"]("e")
    rlcli.resume("e/seed-1", steps=300)
    assert rlcli.list_runs(".")[0].finished == 1
    assert [run.steps for run in rlcli.resume("e", jobs=1).runs] == [300] * 3


@pytest.mark.parametrize("kind", START)
def test_a_full_disk_stops_everything_and_resume_retries(kind, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(rlcli.JobError, match="No space left") as failed:
        patch.setattr(CheckpointKeeper, "save_resume_state", fill_disk)
        patch.setattr(local_pool, "_can_fork", lambda: True)  # so that the workers inherit it
        START[kind]("full")
    assert sum(run.status != "pending" for run in failed.value.result.runs) == 1
    resumed, unbroken = rlcli.resume("full", jobs=1), START[kind]("unbroken")
    assert resumed.status == "finished"
    assert list(map(final, resumed.runs)) == list(map(final, unbroken.runs))


def test_a_study_that_cannot_store_its_trials_stops_and_resumes(monkeypatch):
    write = tuning.write_marker
    with monkeypatch.context() as patch, pytest.raises(rlcli.JobError, match="No space left"):
        patch.setattr(
            tuning, "write_marker", lambda at, study: (fill_disk if study.best else write)(at, study)
        )
        START["study"]("full")
    assert [trial.state for trial in rlcli.resume("full", jobs=1).trials] == ["complete"] * 2


def test_a_group_that_cannot_be_written_whole_leaves_no_folder(monkeypatch):
    monkeypatch.setattr(groups, "write_marker", fill_disk)
    with pytest.raises(rlcli.JobError, match="No space left"):
        START["group"]("full")
    assert not Path("full").exists()
