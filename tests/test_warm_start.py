"""`--from`: a run that begins with another's policy."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures import cases, tiny
from gymnasium.envs.classic_control import CartPoleEnv

import rlcli
from rlcli.store.folder import RunFolder


class Flipped(cases.Pick):
    def __init__(self, flip=False, scale=1.0, offset=0.0):
        self.flip, self.scale, self.offset = flip, scale, offset

    def observe(self):
        return super().observe() + np.float32(self.offset)

    def reward(self, action):
        return self.scale * ((action == self.cue) != self.flip)


class Pole(CartPoleEnv):
    def __init__(self, force=10.0):
        super().__init__()
        self.force_mag = force


def evaluations(run):
    return [row["eval/mean_reward"] for row in tiny.rows(run) if "eval/mean_reward" in row]


@pytest.mark.parametrize("name", tiny.AGENTS)
def test_every_agent_begins_as_its_source_ended_and_then_stands_alone(name):
    source = tiny.train("source", tiny.config(name))
    config = tiny.config(name, start_from="source")
    unbroken = tiny.train("unbroken", config)
    assert tiny.rows(unbroken)[0]["eval/mean_reward"] == pytest.approx(source.mean_return)
    assert tiny.rows(unbroken)[0].get("eval/value_error", 0) == pytest.approx(
        source.value_error or 0, rel=1e-3
    )
    tiny.train("run", config, stop_at=100)
    shutil.rmtree("source")
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(unbroken)
    origin = RunFolder(Path("run")).record().started_from
    assert origin["steps"] == 240 and origin["checkpoint"].endswith("final.safetensors")


@pytest.mark.parametrize("agent", ["ppo", "actor-critic", "reinforce", "dqn", "linear-vfa"])
def test_it_unlearns_even_at_another_scale(agent):
    config = {"env": f"{__file__}:Flipped", "agent": agent, "steps": 8000}
    source = rlcli.train(config)
    changes = ["env.kwargs.flip=true", "env.kwargs.scale=1e-3", "steps=16000"]
    result = rlcli.train(config, changes[: 3 if agent != "linear-vfa" else 1], start_from=source)
    assert evaluations(result)[0] == 0
    assert result.mean_return == pytest.approx(10 if agent == "linear-vfa" else 10e-3)


def test_a_number_that_has_left_its_range_is_measured_anew():
    config = {"env": f"{__file__}:Flipped", "agent": "ppo", "steps": 5000}
    assert rlcli.train(config, ["env.kwargs.offset=500"], start_from=rlcli.train(config)).mean_return == 10


@pytest.mark.parametrize(("first", "then"), [("actor-critic", "ppo"), ("dqn", "dqn")])
def test_its_first_steps_leave_a_good_policy_good(first, then, cli):
    rlcli.train(f"{first.replace('-', '_')}_cartpole", out="source")
    words = f"env={__file__}:Pole", "env.kwargs.force=12", "env.max_episode_steps=500", f"agent={then}"
    cli(
        "train", *words, "steps=2000", "eval.every=250", "eval.episodes=2", "--from", "source", "--out", "run"
    )
    assert len(scores := evaluations("run")) == 9 and np.mean(scores) > 450


def test_a_group_starts_seed_by_seed_or_from_one_policy():
    rlcli.train(tiny.config("ppo"), seeds=2, out="group")
    for source, expected in (("group", ["seed-0", "seed-1"]), ("group/seed-1", ["seed-1", "seed-1"])):
        result = rlcli.train(tiny.config("ppo"), seeds=2, start_from=source)
        origins = [RunFolder(run.run).record().started_from["checkpoint"] for run in result.runs]
        assert [Path(origin).parts[-3] for origin in origins] == expected
        assert rlcli.compare(result).groups[0].seeds == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=Acrobot-v1"], r"space is Box\(6,\).* the starting policy was trained on Box\(4,\)"),
        (["agent=dqn", "steps=2000"], "dqn cannot start from .* a policy of ppo: it has no q network"),
        (["agent=linear-vfa"], "linear-vfa cannot start from"),
        (
            ["agent.network.hidden=[32]"],
            r"agent\.network\.hidden is \[32\], but the starting policy has \[8\]",
        ),
        (["start_from=nowhere"], "There is no file or folder"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_before_training(overrides, message):
    tiny.train("source", tiny.config("ppo"))
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.train(tiny.config("ppo", start_from="source"), overrides)
    assert not Path("runs").exists()
