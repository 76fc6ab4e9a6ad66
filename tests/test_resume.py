"""An interrupted run ends exactly as an unbroken one does."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from fixtures import tiny

import rlcli
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.store.retention import CheckpointKeeper

THREE = {"id": "CartPole-v1", "num_envs": 3, "max_episode_steps": 19}
LANDER = {"id": "LunarLander-v3", "num_envs": 2, "max_episode_steps": 43}
TAXI = {"id": "Taxi-v4", "num_envs": 2, "max_episode_steps": 23}  # has action masks
PENDULUM = {"id": "Pendulum-v1", "max_episode_steps": 23}

NEURAL = {
    "dqn": ("dqn", "CartPole-v1", {}),
    "dqn-prioritised": ("dqn", THREE, {"prioritized": True, "n_step": 3, "dueling": True, "tau": 0.5}),
    "dqn-lander": ("dqn", LANDER, {"n_step": 4, "normalize_observations": True}),
    "dqn-bare": ("dqn", TAXI, {"replay": False, "target_network": False}),
    "reinforce": ("reinforce", THREE, {"baseline": "value"}),
    "reinforce-box": ("reinforce", PENDULUM, {"baseline": "mean"}),
    "actor-critic": ("actor-critic", THREE, {}),
    "actor-critic-q": ("actor-critic", TAXI, {"critic": "q"}),
    "ppo-lander": ("ppo", LANDER, {}),
    "ppo-box": ("ppo", PENDULUM, {}),
    "critic": ("critic", THREE, {"critic": "q"}),
}
LINEAR = {
    **{name: {"method": name} for name in ("monte-carlo", "sarsa", "expected-sarsa", "q-learning", "lspi")},
    **{name: {"method": name, "policy": "random"} for name in ("td", "lstd")},
    "replay": {"method": "q-learning", "replay": True},
    "fourier": {"method": "sarsa", "traces": "accumulating", "features": {"name": "fourier", "order": 1}},
}
CASES = {
    **{f"{k}-{e}": tiny.config(*case, engine=e) for k, case in NEURAL.items() for e in ("compiled", "torch")},
    **{f"linear-{name}": tiny.config("linear-vfa", THREE, agent) for name, agent in LINEAR.items()},
    "linear-lander": tiny.config("linear-vfa", LANDER, {"method": "sarsa"}),
}
CASES = {name: case for name, case in CASES.items() if "lander" not in name or find_spec("Box2D")}
RESUME_ALL = """
import json, pathlib, sys, traceback, warnings, rlcli
warnings.filterwarnings("error", ".* could not be replayed")
failures = {}
for run in pathlib.Path(sys.argv[1]).iterdir():
    try:
        rlcli.resume(run)
    except Exception:
        failures[run.name] = traceback.format_exc()
print(json.dumps(failures))
"""


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Every case stopped at step 100, then moved, and resumed by one new process."""
    root = tmp_path_factory.mktemp("resumed")
    for name, config in CASES.items():
        stopped = tiny.train(root / "stopped" / name, config, stop_at=100)
        episodes = checkpoints.load(max(stopped.run.glob("resume/step-*"))).state["envs"]["episodes"]
        assert stopped.status == "interrupted" and any(episode["length"] for episode in episodes), name
    moved = (root / "stopped").rename(root / "moved")
    done = subprocess.run([sys.executable, "-c", RESUME_ALL, moved], stdout=subprocess.PIPE, check=True)
    return moved, json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_a_new_process_resumes_mid_episode_bit_for_bit(resumed, name):
    moved, failures = resumed
    assert name not in failures, failures[name]
    unbroken = tiny.train("unbroken", CASES[name])
    assert unbroken.updates > 1
    assert tiny.outcome(moved / name) == tiny.outcome(unbroken)


@pytest.mark.parametrize("name", ["dqn-prioritised-compiled", "reinforce-compiled", "linear-monte-carlo"])
def test_stopping_at_every_row_with_every_array_in_blocks(name, monkeypatch):
    monkeypatch.setattr(checkpoints, "BLOCK_BYTES", 256)
    result = tiny.train("often", CASES[name], stop_at=1)
    while result.status != "finished":
        result = rlcli.resume(result, callback=lambda row: True)
    assert tiny.names("often/resume/blocks")
    assert tiny.outcome(result) == tiny.outcome(tiny.train("unbroken", CASES[name]))


def test_after_a_crash_metrics_and_tensorboard_hold_one_value_per_step():
    def crash(row):
        if row["step"] == 160:  # two rows and an evaluation after the last checkpoint
            raise RuntimeError("crash")

    with pytest.raises(RuntimeError, match="crash"):
        rlcli.train(tiny.config(), out="run", callback=crash)
    with open("run/metrics.jsonl", "a") as metrics:
        metrics.write('{"step": 18')
    rlcli.resume("run")
    assert tiny.outcome("run") == tiny.outcome(tiny.train("unbroken"))
    rows, events = RunFolder(Path("run")).metrics(), tiny.events("run")
    assert [row["step"] for row in rows] == list(range(20, 241, 20))
    assert {"rollout/ep_rew_mean", "rollout/exploration_rate", "eval/mean_reward", "train/loss"} < set(events)
    for tag in set().union(*rows) - {"step"}:
        assert events[tag] == [(row["step"], np.float32(row[tag])) for row in rows if tag in row]


def test_a_run_that_died_within_its_first_save_resumes_from_its_start(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(CheckpointKeeper, "save_resume_state", lambda *_: 1 / 0)
        tiny.train("run")
    assert tiny.names("run/checkpoints") == ["step-0000000060"]
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(tiny.train("unbroken"))


@pytest.mark.parametrize("name", tiny.AGENTS)
def test_an_environment_that_cannot_be_replayed_starts_a_new_episode(name):
    tiny.train("run", tiny.config(name, tiny.odd("Unseeded", box=name == "sac") | {"num_envs": 2}), 100)
    with pytest.warns(UserWarning, match="2 of 2 environments could not be replayed"):
        result = rlcli.resume("run", trust=True)
    assert (result.status, result.steps) == ("finished", 240)
    assert {row["rollout/ep_len_mean"] for row in tiny.rows(result)[2:]} == {13}


def test_extending_a_finished_run_moves_no_schedule_that_is_given_in_steps():
    tiny.train("run", tiny.config(steps=160))
    extended, unbroken = rlcli.resume("run", ["steps=320"]), tiny.train("unbroken", tiny.config(steps=320))
    np.testing.assert_equal(*(checkpoints.load(run.checkpoint).state for run in (extended, unbroken)))
    assert tiny.rows(extended) == tiny.rows(unbroken)


def test_what_was_a_share_of_the_run_follows_its_new_total():
    config = {"env": "CartPole-v1", "agent": "dqn", "steps": 40_000}
    rlcli.train(config, steps=2000, out="run")
    extended, fresh = rlcli.resume("run", steps=40_000), rlcli.train(config)
    assert extended.mean_return > 0.8 * fresh.mean_return > 300

    def later(run):
        return [
            (row["step"], row["rollout/exploration_rate"]) for row in tiny.rows(run) if row["step"] > 2000
        ]

    assert later(extended) == later(fresh)


def test_a_finished_run_is_scored_anew_with_other_evaluation_settings():
    tiny.train("run")
    again = rlcli.resume("run", ["eval.episodes=7"])
    assert RunFolder(again.run).record().returns == rlcli.evaluate(again, episodes=7, seed=0).returns


def test_a_stopped_extension_has_no_final_policy_and_remembers_its_total():
    tiny.train("run")
    stopped = rlcli.resume("run", ["steps=400"], callback=lambda row: True)
    assert (stopped.checkpoint.stem, stopped.mean_return) == ("step-0000000260", None)
    assert rlcli.resume("run").steps == 400


def test_extending_past_a_step_size_of_zero_warns():
    tiny.train("run", tiny.config(agent={"lr": {"start": 1e-3, "end": 0, "steps": 240}}))
    with pytest.warns(UserWarning, match="will learn nothing"):
        rlcli.resume("run", ["steps=260"])


def test_a_run_can_be_ended_where_it_stands():
    tiny.train("run", stop_at=100)
    result = rlcli.resume("run", ["steps=100"])
    assert (result.status, result.steps) == ("finished", 100)
    assert result.mean_return == rlcli.evaluate(result, episodes=1, seed=0).mean_return


def test_a_finished_run_is_left_as_it_is():
    finished = tiny.train("run")
    before = tiny.snapshot("run")
    assert rlcli.resume("run") == finished
    assert tiny.snapshot("run") == before


def test_the_other_engine_can_carry_on():
    tiny.train("run", tiny.config(engine="compiled"), stop_at=100)
    result = rlcli.resume("run", ["engine=torch"])
    assert (result.status, result.engine) == ("finished", "torch")


@pytest.mark.parametrize(
    ("overrides", "edit", "message"),
    [
        (["steps=50"], ("", ""), "has already taken 100"),
        (["agent.gamma=0.5"], ("", ""), "'agent.gamma' cannot change"),
        ([], ("seed: 0", "seed: 1"), "no longer matches .* seed is 1 but was 0"),
        (["env.id=Acrobot-v1"], ("", ""), r"observation space is Box\(6,\).* trained on Box\(4,\)"),
    ],
)
def test_a_change_that_would_alter_the_run_is_refused_and_touches_nothing(overrides, edit, message):
    config = tiny.train("run", stop_at=100).run / "config.yaml"
    config.write_text(config.read_text().replace(*edit))
    before = tiny.snapshot("run")
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.resume("run", overrides)
    assert tiny.snapshot("run") == before


def test_an_edited_environment_with_other_spaces_is_refused():
    source = Path(shutil.copy(tiny.ENVS, "mine.py"))
    tiny.train("run", tiny.config(env="mine.py:Walk"), stop_at=100)
    source.write_text(source.read_text().replace("Discrete(2)", "Discrete(3)"))
    for use in (rlcli.resume, rlcli.evaluate):
        with pytest.raises(rlcli.InputError, match=r"action space is Discrete\(3\), but .* Discrete\(2\)"):
            use("run", trust=True)


def test_a_followed_policy_is_stored_with_the_run():
    tiny.train("teacher")
    config = tiny.config("critic", agent={"policy": "teacher", "stochastic": True})
    unbroken = tiny.train("unbroken", config)
    tiny.train("run", config, stop_at=100)
    shutil.rmtree("teacher")
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(unbroken)


TABLE = """
from collections import defaultdict
import numpy as np, rlcli

class Table(rlcli.Agent):
    engines, policy_parts, learning_parts = ("compiled",), ("q",), ("rng",)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.q, self.rng = defaultdict(lambda: np.zeros(2)), context.generator("actions")

    def act(self, observations, masks):
        return self.rng.integers(2, size=1)

    def observe(self, step):
        self.q[tuple(step.observations[0].round(1).tolist())][int(step.actions[0, 0])] += 1

    def choose(self, observations, masks, rng):
        return [self.q.get(tuple(observations[0].round(1).tolist()), np.zeros(2)).argmin()]
"""


def test_a_users_agent_with_a_growing_table_resumes_even_from_another_folder():
    Path("old").mkdir()
    Path("old/table.py").write_text(TABLE)
    config = tiny.config("old/table.py:Table")
    unbroken = checkpoints.load(tiny.train("unbroken", config).checkpoint).state["policy"]["q"]
    stored = tiny.train("run", config, stop_at=100).run / "config.yaml"
    Path("old").rename("new")
    stored.write_text(stored.read_text().replace("/old/", "/new/"))
    np.testing.assert_equal(
        checkpoints.load(rlcli.resume("run", trust=True).checkpoint).state["policy"]["q"], unbroken
    )
