import runpy
from pathlib import Path

import pytest

import rlcli

EXAMPLES = Path(__file__).parent.parent / "examples"
QUICK = {"threads": 1, "eval.episodes": 1}
SMALL_UPDATES = {
    "residual": {"agent.rollout_steps": 128, "agent.epochs": 1},
    "munchausen": {"agent.learning_starts": 400, "agent.train_every": 20},
    "cross_entropy": {"env.num_envs": 2},
}


@pytest.mark.parametrize("config", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_trains_resumes_exactly_and_needs_trust_elsewhere(config, monkeypatch, tmp_path):
    overrides = QUICK | SMALL_UPDATES.get(config.stem, {}) | {"steps": 1000}
    whole = rlcli.train(config, overrides, out="whole")
    part = rlcli.train(config, overrides, out="part", callback=lambda row: row["step"] >= 500)
    assert 0 < part.updates < whole.updates
    with monkeypatch.context() as another_user:
        another_user.setenv("XDG_DATA_HOME", str(tmp_path / "theirs"))
        for reopen in (rlcli.resume, rlcli.evaluate):
            with pytest.raises(rlcli.InputError, match="--trust"):
                reopen(part)
    assert rlcli.resume(part).checkpoint.read_bytes() == whole.checkpoint.read_bytes()
    assert rlcli.evaluate(part, episodes=1, seed=0).mean_return == whole.mean_return


def test_the_agent_learns():
    assert rlcli.train(EXAMPLES / "cross_entropy.yaml", {"threads": 1}, steps=30_000).mean_return > 100


def test_the_environment_is_solved_and_recorded_from_the_command_line(cli):
    cli("train", EXAMPLES / "gridworld.yaml", "--out", "run")
    assert cli("eval", "run", "--video", "a.gif", "--json").json["mean_return"] > -15
    assert Path("a.gif").read_bytes().startswith(b"GIF")


def test_the_script_stops_once_solved(capsys):
    result = runpy.run_path(str(EXAMPLES / "python_api.py"), run_name="__main__")["result"]
    assert result.steps < 100_000 and "mean return:" in capsys.readouterr().out
