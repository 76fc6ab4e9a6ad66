import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from fixtures.many import TINY, crawling, faulty_config, final, statuses, wait_for, write_config

import rlcli
from rlcli.analysis.statistics import t_interval


def test_each_seed_is_what_it_is_alone_and_the_group_extends_and_evaluates(cli):
    config = write_config(TINY | {"agent": {"name": "dqn", "learning_starts": 100}})
    done = cli("train", config, "seed=4", "--seeds", 3, "--jobs", 2, "--out", "g", "--json")
    group, alone = done.json, [rlcli.train(config, seed=seed) for seed in (4, 5, 6)]
    assert [run["run"] for run in group["runs"]] == ["g/seed-4", "g/seed-5", "g/seed-6"]
    assert [final(run["run"]) for run in group["runs"]] == list(map(final, alone))
    assert group["interval"] == list(t_interval([run.mean_return for run in alone]))
    assert "[3/3]" in done.err and "\x1b" not in done.err

    assert "'agent.gamma' cannot change" in cli("resume", "g", "agent.gamma=0.5", status=2).err
    assert statuses(cli("resume", "g", "steps=800", "--json").json) == ["finished"] * 3
    assert final("g/seed-6") == final(rlcli.resume(alone[2], steps=800))

    scored = cli("eval", "g", "--episodes", 2, "--json").json
    means = [rlcli.evaluate(run["run"], episodes=2).mean_return for run in group["runs"]]
    assert [run["mean_return"] for run in scored["runs"]] == means
    assert scored["interval"] == list(t_interval(means)) and len(scored["returns"]) == 6
    with pytest.raises(rlcli.InputError, match="one of the runs"):
        rlcli.evaluate("g", video="g.gif")


def test_a_seed_that_raises_or_dies_is_counted_and_the_rest_go_on(cli, as_another_user):
    config, cues = faulty_config()
    (cues / "raise").touch()
    (cues / "die").touch()
    done = cli("train", config, "--seeds", 3, "--jobs", 1, "--out", "g", "--json", status=1)
    assert statuses(done.json) == ["failed", "failed", "finished"]
    assert "Killed" in done.json["runs"][1]["error"]
    assert "2 of 3 runs failed" in done.err and 'raise RuntimeError("the simulator broke")' in done.err
    assert "[bold]I am" in done.err
    assert rlcli.evaluate("g", episodes=1, trust=True).unfinished == [Path("g/seed-0"), Path("g/seed-1")]

    as_another_user()
    with pytest.raises(rlcli.InputError, match=r"faulty\.py:Faulty"):
        rlcli.resume("g")
    assert statuses(cli("resume", "g", "--trust", "--json").json) == ["finished"] * 3
    assert final("g/seed-1") == final(rlcli.train(config, seed=1))


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_saves_every_seed(cli, send, number):
    config, cues = faulty_config(steps=3000)
    with crawling(cues, 2, "train", config, "--seeds", 3, "--jobs", 2, "--out", "g", "--json") as (
        process,
        _,
    ):
        assert rlcli.list_runs(".")[0].status == "running"
        for live in ("g", "g/seed-2"):
            with pytest.raises(rlcli.InputError, match="in use"):
                rlcli.resume(live, trust=True)
        send(process.pid, number)
        out, err = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert statuses(json.loads(out)) == ["interrupted", "interrupted", "pending"]
    assert "rlcli resume g --jobs 2" in err and "Traceback" not in err
    assert "Resuming 3 of 3" in cli("resume", "g", "--trust").err
    assert final("g/seed-1") == final(rlcli.train(config, seed=1))


def test_workers_save_and_leave_when_their_parent_is_killed():
    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    config, cues = faulty_config(steps=30_000)
    with crawling(cues, 2, "train", config, "--seeds", 3, "--jobs", 2, "--out", "g") as (process, workers):
        process.kill()
        wait_for(lambda: all(map(gone, workers)))
    assert [entry.status for entry in rlcli.list_runs("g")] == ["interrupted", "interrupted", "pending"]


SCRIPT = """
import threading, gymnasium, rlcli
from gymnasium.envs.classic_control import CartPoleEnv

print("once")
threading.Thread(target=threading.Event().wait, daemon=True).start()  # as in a notebook: no forking

class Mine(CartPoleEnv):
    pass

gymnasium.register("Mine-v0", Mine, max_episode_steps=50)
config, seen = {"env": "Mine-v0", "agent": "actor-critic", "steps": 600}, []

def callback(row):
    seen.append(row["seed"])
    return row["seed"] == 1 and row["step"] >= 200

group = rlcli.train(config, seeds=2, jobs=1, out="g", callback=callback)
print([(run.status, run.steps) for run in group.runs], seen)
rlcli.train(config, out="alone")
"""


def test_a_script_needs_no_main_guard_and_its_own_environment_and_callback_work():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=240)
    assert done.stdout == f"once\n{[('finished', 600), ('interrupted', 200)]} {[0] * 6 + [1] * 2}\n", (
        done.stderr
    )
    assert final("g/seed-0") == final("alone")


def test_a_factory_reaches_the_workers():
    import gymnasium

    def make():
        return gymnasium.make("CartPole-v1", max_episode_steps=7)

    group = rlcli.train(TINY, seeds=1, env=make)
    assert group.mean_return == 7 and os.fspath(group) == str(group.run)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "at least 1"),
        ({"seeds": 2, "jobs": 0}, "at least 1"),
        ({"seeds": 2, "seed": 2**63 - 1}, "Too many seeds"),
        ({"seeds": 2, "overrides": ["agent.gama=1"]}, "gamma"),
        ({"jobs": 2}, "Add --seeds"),
        ({"seeds": 2, "ray": "local"}, "needs a running cluster"),
    ],
)
def test_bad_input_leaves_no_folder(options, message):
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.train(TINY, **options)
    assert not Path("runs").exists()


def test_a_single_run_ends_without_waiting_for_scipys_special_functions(cli):
    done = cli("train", write_config(TINY), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "rlcli.analysis.statistics" in done.err and "scipy.special" not in done.err
