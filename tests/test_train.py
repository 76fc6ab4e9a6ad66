"""A run's folder, the loop's intervals and failures, and the command line's contract."""

import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures import tiny
from typer.testing import CliRunner

import rlcli
from rlcli.cli.app import app
from rlcli.config import reader
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.training.results import RunFailed
from rlcli.training.watcher import Watcher


def command(*words, status=0):
    """The command line within this process."""
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done


def written(config, name="c.yaml"):
    Path(name).write_text(reader.dump(config))
    return name


def test_the_folder_holds_the_run_and_its_config_trains_it_again():
    result = rlcli.train(written(tiny.config(), "my config.yaml"))
    folder, record = RunFolder(result.run), RunFolder(result.run).record()
    assert result.run.match("runs/my-config-*")
    assert tiny.names(folder.checkpoints) == ["best", "final", "step-0000000180", "step-0000000240"]
    assert tiny.names(folder.resume_states) == ["step-0000000180", "step-0000000240"]
    assert (record.status, record.steps, record.device, record.threshold) == ("finished", 240, "cpu", 475)
    assert record.versions["gymnasium"] == gym.__version__ and record.command
    assert tiny.outcome(rlcli.train(folder.config_file)) == tiny.outcome(result)


def test_each_checkpoint_repeats_its_logged_score_and_best_is_the_highest():
    config = tiny.config(agent={"normalize_observations": True}, checkpoint={"every": 80, "keep": 3})
    run = tiny.train("run", config).run
    logged = {row["step"]: row["eval/mean_reward"] for row in tiny.rows(run) if "eval/mean_reward" in row}
    again = [rlcli.evaluate(path, episodes=1, seed=0) for path in run.glob("checkpoints/step-*")]
    assert {scored.steps: scored.mean_return for scored in again} == logged
    assert rlcli.evaluate(run, best=True, episodes=1, seed=0).mean_return == max(logged.values())


def test_intervals_that_divide_nothing_fire_once_each_time_they_are_passed():
    run = tiny.train("run", tiny.config(
        env={"id": "CartPole-v1", "num_envs": 3}, steps=100, log={"every": 23},
        eval={"every": 31, "episodes": 1}, checkpoint={"every": 37, "keep": 9},
    ))  # fmt: skip
    assert [row["step"] for row in tiny.rows(run)] == [24, 33, 48, 63, 69, 93, 102]
    assert [step for step, _ in tiny.events(run)["eval/mean_reward"]] == [33, 63, 93, 102]
    assert tiny.names("run/checkpoints")[2:] == ["step-0000000039", "step-0000000075"]


@pytest.mark.parametrize("name", tiny.AGENTS)
def test_evaluating_logging_and_saving_more_often_changes_no_weight(name):
    busy = {"eval": {"every": 50, "episodes": 2}, "log": {"every": 7}, "checkpoint": {"seconds": 1e-9}}
    often, seldom = tiny.train("a", tiny.config(name, **busy)), tiny.train("b", tiny.config(name))
    assert len(tiny.names("a/resume")) == 2  # the clock alone saved at least once before the end
    np.testing.assert_equal(*(checkpoints.load(run.checkpoint).state for run in (often, seldom)))


def test_numbers_in_info_are_logged_as_means():
    run = tiny.train("run", tiny.config(env=tiny.odd("Walk"), steps=26, log={"every": 13, "info": ["time"]}))
    assert tiny.events(run)["info/time"] == [(13, 7), (26, 7)]


def test_an_evaluation_without_a_time_limit_stops_at_the_cap_and_says_so():
    watcher, said = Watcher(), []
    watcher.notice = said.append
    config = tiny.config(env="CliffWalking-v1", steps=25, eval={"episodes": 1, "max_steps": 12})
    assert tiny.rows(rlcli.train(config, watcher=watcher))[-1]["eval/mean_ep_length"] == 12
    assert any("stop at 12 steps" in text for text in said)


@pytest.mark.parametrize(("how", "cause"), [("reward", "a reward of inf"), ("observation", "[0] = nan")])
def test_a_value_that_is_not_finite_fails_the_job_and_keeps_the_last_checkpoint(how, cause):
    done = command(
        "train",
        written(tiny.config(env=tiny.odd("Breaks", how=how), eval={"every": None})),
        "--json",
        status=1,
    )
    assert all(part in done.stderr for part in ("step 130", cause, "from step 120 is kept"))
    result = json.loads(done.stdout)
    assert (result["status"], result["mean_return"]) == ("failed", None)
    assert rlcli.load(result["checkpoint"]).steps == 120


def test_weights_that_diverge_stop_the_run_at_once_and_are_never_saved():
    config = tiny.config(agent={"lr": 1e38, "max_grad_norm": None, "learning_starts": 125})
    with pytest.raises(RunFailed, match=r"at step 1[23]\d|at step 140") as failure:
        tiny.train("run", config)
    assert "NaN or infinite" in str(failure.value)
    assert np.isfinite(rlcli.load("run").q_values(np.zeros(4))).all()


def test_an_exception_in_the_users_environment_keeps_its_traceback():
    done = command(
        "train", written(tiny.config(env=tiny.odd("Breaks", how="raise"))), "--out", "run", status=1
    )
    assert "Traceback" in done.stderr and 'odd_envs.py", line' in done.stderr
    assert r"ValueError: [bold]my own\x1b[31m bug" in done.stderr
    assert RunFolder(Path("run")).record().status == "failed"


def test_json_is_all_that_reaches_standard_output(cli):
    config = written(tiny.config(env=tiny.odd("Chatty") | {"subprocess": True}))
    done = cli("train", config, "--out", "run", "--json")
    assert {"run", "checkpoint", "status", "steps", "updates", "seconds", "device", "engine"} < set(done.json)
    assert Path(done.json["checkpoint"]).is_file() and done.json["mean_return"] is not None
    assert all(text in done.err for text in ("from Python", "from the descriptor", "from C", "at exit"))
    assert json.loads(command("resume", "run", "--trust", "--json").stdout) == done.json


def test_eval_prints_its_keys_and_fails_below_min_return():
    tiny.train("run")
    scored = json.loads(command("eval", "run", "--episodes", 3, "--json").stdout)
    assert scored["mean_return"] == pytest.approx(sum(scored["returns"]) / 3) and len(scored["lengths"]) == 3
    command("eval", "run", "--episodes", 3, "--min-return", scored["mean_return"])
    command("eval", "run", "--episodes", 3, "--min-return", scored["mean_return"] + 1, status=1)


def test_a_dry_run_prints_the_resolved_config_and_writes_nothing():
    config = written(
        tiny.config(env={"id": "CartPole", "wrappers": [{"ClipReward": {"max_reward": np.inf}}]})
    )
    shown = reader.parse(command("train", config, "seed=3", "--dry-run").stdout, "output")[0]
    assert (shown["env"]["id"], shown["env"]["max_episode_steps"], shown["seed"]) == ("CartPole-v1", 500, 3)
    assert json.loads(command("train", config, "--dry-run", "--json").stdout)["agent"] == shown["agent"]
    assert os.listdir() == [config]


@pytest.mark.parametrize(
    "words",
    [
        ["train", "c.yaml", "agent.gamma=2"],
        ["train", "c.yaml", "device=cuda:99"],
        ["train", "absent.yaml"],
        ["resume", "absent"],
        ["resume", "."],
        ["eval", "absent"],
        ["eval", "c.yaml"],
        ["eval", "."],
    ],
    ids=" ".join,
)
def test_wrong_input_exits_2_in_one_line(words):
    written(tiny.config())
    done = command(*words, "--json", status=2)
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1
    assert not done.stdout and os.listdir() == ["c.yaml"]


def test_names_stay_text_in_the_terminal():
    name, config = "[red]:smile:\x1b[2J\u202e\udcff", written(tiny.config())
    shown = [
        command("train", config, "--out", name).output,
        command("eval", name, "--episodes", 1).output,
        command("resume", name).output,
        command("train", config, "--out", name, status=2).output,
    ]
    assert all(r"[red]:smile:\x1b[2J\u202e\udcff" in text and "\x1b" not in text for text in shown)
