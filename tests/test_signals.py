"""Signals, kills, full disks, and processes that meet in one folder."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from fixtures import tiny

import rlcli
from rlcli.config import reader
from rlcli.store.folder import RunFolder, claim_folder
from rlcli.training.results import RunFailed, Stopped


def signalling(name, at, **kwargs):
    return tiny.config(env=tiny.odd("Signals", name=name, at=at, **kwargs))


def assert_resumes_exactly(config):
    assert tiny.outcome(rlcli.resume("run", trust=True)) == tiny.outcome(tiny.train("unbroken", config))


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_saves_at_the_next_step_and_prints_how_to_go_on(cli, name, status):
    Path("c.yaml").write_text(reader.dump(config := signalling(name, 107)))
    heeding = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    done = cli("train", "c.yaml", "--out", "run", "--json", status=status, preexec_fn=heeding)
    assert (done.json["status"], done.json["steps"]) == ("interrupted", 107)
    assert "rlcli resume run" in done.err and "Traceback" not in done.err
    assert RunFolder(Path("run")).record().status == "interrupted"
    assert_resumes_exactly(config)


def test_a_hang_up_is_ignored_under_nohup(cli):
    Path("c.yaml").write_text(reader.dump(signalling("SIGHUP", 107)))
    done = cli("train", "c.yaml", "--json", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert done.json["status"] == "finished"


def test_a_closed_pipe_for_progress_does_not_cost_the_run():
    Path("c.yaml").write_text(reader.dump(tiny.config()))
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "rlcli", "train", "c.yaml", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writing, check=True)
    os.close(writing)
    assert json.loads(done.stdout)["status"] == "finished"


@pytest.mark.parametrize("step", [80, 240])
def test_a_signal_abandons_an_evaluation_which_the_resume_does_again(step):
    config, before = signalling("SIGTERM", step, evaluating=True), signal.getsignal(signal.SIGTERM)
    with pytest.raises(Stopped) as stop:
        tiny.train("run", config)
    assert (stop.value.result.status, stop.value.result.steps) == ("interrupted", step)
    assert tiny.rows("run")[-1]["step"] < step
    assert signal.getsignal(signal.SIGTERM) == before
    assert_resumes_exactly(config)


@pytest.mark.parametrize(("times", "saved"), [(2, "step-0000000107"), (3, "step-0000000060")])
def test_only_a_third_signal_gives_up_on_saving(times, saved):
    with pytest.raises(KeyboardInterrupt):
        tiny.train("run", config := signalling("SIGINT", 107, times=times))
    assert tiny.names("run/resume")[-1] == saved
    assert_resumes_exactly(config)


def test_a_kill_before_the_first_checkpoint_loses_nothing(cli):
    Path("c.yaml").write_text(reader.dump(config := signalling("SIGKILL", 45)))
    cli("train", "c.yaml", "--out", "run", status=-signal.SIGKILL)
    assert RunFolder(Path("run")).record().status == "killed"
    assert_resumes_exactly(config)


@pytest.mark.parametrize("limit", [100, 2000, 4500, 7000])
def test_a_full_disk_leaves_the_last_checkpoint_whole(limit):
    """Each limit on a file's size stops the run at another write."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(row):
        if row["step"] == 120 or (row["step"] == 80 and limit < 4000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))

    try:
        with pytest.raises(RunFailed, match=r"cannot write to the disk.*from step 60 is kept") as failure:
            rlcli.train(tiny.config(), out="run", callback=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert failure.value.result.status == "failed"
    assert not list(Path("run").rglob("*.partial"))
    assert_resumes_exactly(tiny.config())


def test_a_second_process_on_a_live_run_is_refused(cli):
    seen = []

    def intrude(row):
        if row["step"] == 100:
            seen.extend([cli("resume", "run", status=2).err, RunFolder(Path("run")).record().status])

    rlcli.train(tiny.config(), out="run", callback=intrude)
    assert "in use by another rlcli process" in seen[0] and seen[1] == "running"
    assert tiny.outcome("run") == tiny.outcome(tiny.train("unbroken"))


def test_runs_started_in_one_second_get_their_own_folders(monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda _: "-now")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: claim_folder(None, "dqn"), range(40)))) == 40


def test_of_many_given_one_out_only_one_gets_it():
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(claim_folder, "out", "dqn") for _ in range(40)]
    assert sum(isinstance(attempt.exception(), rlcli.InputError) for attempt in attempts) == 39


@pytest.mark.parametrize("out", ["run", "run/config.yaml", "run/config.yaml/below"])
def test_out_never_overwrites(out):
    tiny.train("run", stop_at=20)
    before = tiny.snapshot("run")
    with pytest.raises(rlcli.InputError, match=r"never overwrites|Cannot create"):
        tiny.train(out)
    assert tiny.snapshot("run") == before


def test_training_works_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(tiny.train, "run").result().status == "finished"
