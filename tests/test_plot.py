import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import rlcli
from rlcli.evaluation.maps import survey
from rlcli.reports import curve_figure

EXAMPLES = Path(__file__).parent.parent / "examples"
PPO = {"name": "ppo", "rollout_steps": 64}


def train(env, agent="linear-vfa", steps=300, out="run"):
    config = {
        "env": env,
        "agent": agent,
        "steps": steps,
        "threads": 1,
        "eval": {"episodes": 1, "max_steps": 20},
    }
    return rlcli.train(config, out=out)


def mapped(run, dims=None, at=None, grid=None, trust=False):
    return survey(rlcli.load(run), dims, at or {}, grid, trust)


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return train("CartPole-v1", PPO, out=tmp_path_factory.mktemp("plot") / "$x^$ run")


def test_the_command_draws_curves_and_a_map(cli, cartpole):
    result = cli("plot", cartpole.run, "--dims", "0,2", "--at", "0=-1:1", "--at", "3=0.5", "--json").json
    assert {"Return", "Value loss", "Entropy", "Explained variance"} <= set(result["curves"])
    assert result["map"] == ["position", "angle"] and Path(result["file"]) == cartpole.run / "plot.png"
    assert np.array(Image.open(result["file"])).std() > 10
    assert "--at 2=0.5" in cli("plot", cartpole.run, "--at", "two", status=2).err


def test_curves_follow_the_metrics():
    rows = [
        {"step": 1, "train/entropy_loss": -0.7, "train/loss": 3},
        {"step": 2, "rollout/exploration_rate": 0.1},
    ]
    panels = curve_figure.panels([[*rows, {"step": 3, "train/my_own": 4, "time/fps": 9}]])
    shown = {title: series.values.tolist() for title, panel in panels.items() for [series] in panel.values()}
    assert shown == {"Loss": [3], "Entropy": [0.7], "Epsilon": [0.1], "My own": [4]}


def test_a_box_is_sliced_where_asked(cartpole):
    found, policy = mapped(cartpole, [3, 0], {0: (-1, 2), 1: 0.3, 2: -0.1}), rlcli.load(cartpole)
    x, y = found.axes
    assert (y.values[0], y.values[-1]) == (-1, 2) and np.isfinite(x.values).all()
    for row, column in [(0, 5), (41, 17)]:
        observation = [y.values[row], 0.3, -0.1, x.values[column]]
        assert found.values[0, row, column] == pytest.approx(policy.value(observation))
        assert found.actions[0][0, row, column] == policy.act(observation)


def test_the_arrows_of_a_lake_lead_to_its_goal():
    lake = {"id": "FrozenLake-v1", "kwargs": {"desc": ["SFH", "HFG"], "is_slippery": False}}
    found = rlcli.plot(train(lake, steps=2000), "lake.svg", only="map").map
    arrows = [
        "".join("." if np.isnan(a) else found.choices[0][int(a)] for a in row) for row in found.actions[0][0]
    ]
    assert arrows == ["→↓.", ".→."] and found.downward
    assert Path("lake.svg").read_text().count("<svg") == 1


def test_the_cliff_is_blank():
    blank = np.isnan(mapped(train("CliffWalking-v1")).values[0])
    assert blank.shape == (4, 12) and blank[3, 1:].all() and blank.sum() == 11


def test_taxi_is_unravelled_and_masked():
    found, taxi = rlcli.plot(train("Taxi-v4"), only="map", at={3: 2}).map, gym.make("Taxi-v4").unwrapped
    assert np.isnan(found.values).all(axis=(1, 2)).tolist() == [False, False, True, False, False]
    for (passenger, row, column), action in np.ndenumerate(found.actions[0]):
        assert passenger == 2 or taxi.action_mask(taxi.encode(row, column, passenger, 2))[int(action)]


def test_a_prediction_of_blackjack_has_values_only():
    run = train("Blackjack-v1", {"name": "linear-vfa", "policy": "random"}, steps=3000)
    found = mapped(run)
    assert found.values.shape == (2, 10, 10) and not found.actions
    assert found.values[0, 20 - 12, 10 - 1] == rlcli.load(run).value((20, 10, 0)) != 0


def test_any_discrete_space_is_a_line_or_a_grid_without_trust():
    run = train(f"{EXAMPLES}/gridworld.py:GridWorld")
    line = rlcli.plot(run.checkpoint, "line.svg").map
    assert (mapped(run, grid=[5, 5]).values == line.values.reshape(1, 5, 5)).all()
    with pytest.raises(rlcli.InputError, match="25 states"):
        mapped(run, grid=[4, 4])


def test_continuous_actions_without_a_critic():
    run = train("Pendulum-v1", {"name": "reinforce", "baseline": "none"})
    found = rlcli.plot(run, "a.svg", only="map", dims=[1, 2]).map
    assert found.values is None and found.actions[0].std() > 0 and found.axes[1].values[-1] == 8


def test_a_map_that_cannot_be_drawn_leaves_the_curves(as_another_user):
    train("CartPole-v1", out="mixed/group/a")
    shutil.copytree("mixed/group/a", "mixed/group/b")
    train(
        "CartPole-v1",
        {"name": "linear-vfa", "features": f"{EXAMPLES}/random_features.py:RandomFeatures"},
        out="mixed/own",
    )
    as_another_user()
    with pytest.raises(rlcli.InputError, match="different settings"):
        rlcli.plot("mixed")
    for path, cause in [("mixed/group", "one run"), ("mixed/own", "--trust")]:
        result = rlcli.plot(path, "a.svg")
        assert "Epsilon" in result.curves and result.map is None and cause in result.notes[0]
        with pytest.raises(rlcli.InputError, match=cause):
            rlcli.plot(path, only="map")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "a.jpg"}, r"\.png, \.svg or \.pdf"),
        ({"dims": [0, 4]}, "from 0 to 3"),
        ({"dims": [1, 1]}, "different dimensions"),
        ({"dims": [0, 1], "at": {0: 1}}, "a range"),
        ({"at": {2: (1, -1)}}, "a range"),
        ({"at": {0: (0, 1)}}, "one value"),
        ({"at": {0: float("nan")}}, "finite"),
        ({"grid": [2, 2]}, "Discrete"),
        ({"path": "absent"}, "no file or folder"),
    ],
)
def test_bad_input(cartpole, options, cause):
    with pytest.raises(rlcli.InputError, match=cause):
        rlcli.plot(**{"path": cartpole} | options)
