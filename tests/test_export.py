import importlib
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures import cases
from gymnasium import spaces

import rlcli
from rlcli.evaluation.maps import survey

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
policies = importlib.import_module("rlcli.exporting.policies")

EXAMPLES = Path(__file__).parent.parent / "examples"

VECTOR = spaces.Box(np.array([-np.inf, 100, -1]), np.array([np.inf, 300, 1]), dtype=np.float64)
WHOLE = spaces.Tuple([spaces.Discrete(20, start=-3), spaces.MultiDiscrete([3, 12], start=[1, 0])])
MIXED = spaces.Dict(
    near=spaces.Box(-2, 2, (2, 2)), state=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(3)])
)
SMALL_IMAGE = spaces.Box(0, 255, (6, 7, 3), np.uint8)
IMAGES = spaces.Dict(
    screen=spaces.Box(0, 255, (2, 36, 36), np.uint8), depth=spaces.Box(0, 5, (5, 5, 1)), speed=VECTOR
)
CHOICE = spaces.Discrete(4, start=-1)
BOX = spaces.Box(np.array([[-1, 5], [0, -np.inf]], "f4"), np.array([[3, 5.5], [1e-3, np.inf]], "f4"))


class Noise(gym.Env):
    def __init__(self, observation_space, action_space, masked):
        self.observation_space, self.action_space, self.masked = observation_space, action_space, masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), self.info()

    def step(self, action):
        ended = self.np_random.random() < 0.1
        return self.observation_space.sample(), self.np_random.normal(5, 20), ended, False, self.info()

    def info(self):
        if not self.masked:
            return {}
        sizes = np.ravel(getattr(self.action_space, "nvec", 4))
        return {
            "action_mask": np.concatenate([self.np_random.permutation(n) > 0 for n in sizes]).astype("i1")
        }


def flattened(value, name="observation"):
    if not isinstance(value, dict | tuple):
        return {name: np.asarray(value)}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for step, part in parts for key, leaf in flattened(part, f"{name}.{step}").items()}


def train(agent, observation=VECTOR, action=CHOICE, masked=False, **more):
    config = {"agent": agent, "steps": 130, "threads": 1, "eval": {"episodes": 1}} | more
    return rlcli.train(config, env=lambda: Noise(observation, action, masked), out="run")


def assert_exports(agent, observation, action, masked, outputs):
    """On the environment's own observations, the model answers as the policy does."""
    run = train(agent, observation, action, masked)
    file, policy = rlcli.export(run, trust=True).file, rlcli.load(run, trust=True)
    onnx.checker.check_model(file, full_check=True)
    observations, infos = zip(
        *(Noise(observation, action, masked).reset(seed=n) for n in range(40)), strict=True
    )
    rows = [flattened(seen) | info for seen, info in zip(observations, infos, strict=True)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    assert {output.name for output in session.get_outputs()} == set(outputs.split())
    feeds = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    for name, found in zip(outputs.split(), session.run(outputs.split(), feeds), strict=True):
        method = getattr(policy, "act" if name == "action" else name)
        expected = [
            method(seen, info.get("action_mask")) for seen, info in zip(observations, infos, strict=True)
        ]
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())
        if name == "action":
            assert found.dtype == action.dtype and all(map(action.contains, found))


DQN = {"name": "dqn", "learning_starts": 100, "batch_size": 4, "buffer_size": 200}
PPO = {"name": "ppo", "rollout_steps": 64, "batch_size": 64, "epochs": 1}
Q, PI = "action value q_values", "action probabilities value"
RESIDUAL = {"network": f"{EXAMPLES}/residual.py:Residual"}


@pytest.mark.parametrize(
    "case",
    [
        (DQN, VECTOR, CHOICE, False, Q),
        (DQN | {"dueling": True, "network": {"layer_norm": True}}, MIXED, CHOICE, True, Q),
        (DQN | {"normalize_observations": False, "network": {"hidden": []}}, WHOLE, CHOICE, True, Q),
        (DQN, SMALL_IMAGE, CHOICE, True, Q),
        (DQN | RESIDUAL, MIXED, CHOICE, True, Q),
        (PPO, IMAGES, CHOICE, True, PI),
        (PPO | RESIDUAL, VECTOR, BOX, False, "action value"),
        (PPO | {"shared_network": True}, MIXED, BOX, False, "action value"),
        (PPO, VECTOR, spaces.MultiDiscrete([[3, 2], [4, 3]], start=[[1, 0], [-2, 7]]), True, PI),
        (
            {"name": "reinforce", "baseline": "mean"},
            WHOLE,
            spaces.MultiBinary(3),
            False,
            "action probabilities",
        ),
        ({"name": "reinforce"}, VECTOR, spaces.Box(-2, 2, (2,), np.int32), False, PI),
        ({"name": "actor-critic", "critic": "q"}, VECTOR, CHOICE, True, f"{PI} q_values"),
        ({"name": "actor-critic", "critic": "q", "shared_network": True}, VECTOR, BOX, False, "action value"),
        ({"name": "critic"}, MIXED, BOX, False, "value"),
        ({"name": "critic", "critic": "q"}, VECTOR, CHOICE, False, "value q_values"),
        ({"name": "linear-vfa", "policy": "random"}, VECTOR, BOX, False, "value"),
        ({"name": "linear-vfa", "policy": "random", "method": "sarsa"}, VECTOR, CHOICE, False, "q_values"),
    ],
    ids=lambda case: f"{case[0]['name']}-{type(case[1]).__name__}-{type(case[2]).__name__}",
)
def test_each_agent_exports(case):
    assert_exports(*case)


@pytest.mark.parametrize("shape", ["state-action", "all-actions"])
@pytest.mark.parametrize(
    ("features", "observation"),
    [
        ("raw", MIXED),
        ({"name": "raw", "bias": False}, WHOLE),
        ("one-hot", WHOLE),
        ("aggregation", VECTOR),
        ("tiles", WHOLE),
        ({"name": "tiles", "max_size": 1000}, MIXED),
        ("fourier", VECTOR),
        ("rbf", WHOLE),
        ("polynomial", MIXED),
    ],
)
def test_each_feature_map_exports(features, observation, shape):
    assert_exports({"name": "linear-vfa", "features": features, "shape": shape}, observation, CHOICE, True, Q)


def test_a_network_of_ones_own_exports_with_images_alone():
    Path("net.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, settings, inputs, images, outputs):\n"
        "        super().__init__()\n"
        "        self.layers = nn.Sequential(\n"
        "            nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout(),\n"
        "            nn.Flatten(), nn.Linear(40, outputs))\n"
        "    def forward(self, x, image):\n"
        "        return self.layers(image)\n"
    )
    assert_exports(DQN | {"network": "net.py:Net"}, SMALL_IMAGE, CHOICE, True, Q)


def test_the_command_reports_the_models_signature(cli):
    train(DQN, WHOLE, masked=True)
    result = cli("export", "run", "--json").json
    assert result["inputs"] == {
        "observation.0": "int64 [batch]",
        "observation.1": "int64 [batch, 2]",
        "action_mask": "int8 [batch, 4]",
    }
    assert result["outputs"]["action"] == "int64 [batch]" and result["checked"] > 100
    assert Path(result["file"]) == Path("run/policy.onnx") and Path(result["file"]).is_file()


@pytest.mark.parametrize("wrong", ["action", "value"])
def test_a_model_that_disagrees_replaces_nothing(monkeypatch, wrong):
    run, honest = train(DQN), policies._greedy

    def faulty(q, *rest):
        return honest(q, *rest) | {wrong: honest(q * -1.0, *rest)[wrong]}

    monkeypatch.setattr(policies, "_greedy", faulty)
    Path("old.onnx").write_text("old")
    with pytest.raises(rlcli.JobError, match=f"{wrong} differs"):
        rlcli.export(run, "old.onnx")
    assert Path("old.onnx").read_text() == "old"


def drawn(file, observation, count=4000, **more):
    onnxruntime.set_seed(0)
    feeds = {name: np.stack([one] * count) for name, one in (flattened(observation) | more).items()}
    return onnxruntime.InferenceSession(file).run(["action"], feeds)[0]


@pytest.mark.parametrize(
    "agent", [PPO | {"lr": 0.03}, DQN | {"epsilon": 0.4}, {"name": "linear-vfa", "epsilon": 0.4}]
)
def test_a_sampled_model_draws_allowed_actions_by_their_chances(agent):
    run, seen, mask = train(agent, masked=True), np.array([0.0, 200, 0]), np.int8([1, 0, 1, 1])
    policy, result = rlcli.load(run), rlcli.export(run, actions="sampled")
    chances = policy.agent.sampling_chances(policy.spaces.observations.encode(seen), mask[None] > 0)[0]
    shares = np.bincount(drawn(result.file, seen, action_mask=mask) + 1, minlength=4) / 4000
    assert result.actions == "sampled" and shares[1] == 0
    np.testing.assert_allclose(shares, chances, atol=0.03)
    greedy = drawn(rlcli.export(run, actions="greedy").file, seen, action_mask=mask)
    assert (greedy == policy.act(seen, mask, greedy=True)).all()


def test_a_sampled_model_spreads_continuous_actions():
    run = train(PPO | {"initial_std": 0.2}, action=spaces.Box(-10, 10, (2,)))
    actions = drawn(rlcli.export(run, actions="sampled").file, np.array([0.0, 200, 0]))
    assert actions.std(axis=0) == pytest.approx([2, 2], rel=0.1) and abs(np.corrcoef(actions.T)[0, 1]) < 0.1


def test_a_model_that_draws_wrongly_is_not_written(monkeypatch):
    run, honest = train(DQN | {"epsilon": 0.5}), policies._draw
    monkeypatch.setattr(policies, "_draw", lambda chances: honest(chances * chances))
    with pytest.raises(rlcli.JobError, match="draws its actions"):
        rlcli.export(run, "new.onnx", actions="sampled")
    assert not Path("new.onnx").exists()


def test_a_policy_that_was_scored_sampled_is_exported_so():
    config = {"agent": PPO, "steps": 64, "threads": 1, "eval": {"episodes": 1, "actions": "sampled"}}
    result = rlcli.export(rlcli.train(config, env=cases.Corridor))
    assert result.actions == "sampled" and set(drawn(result.file, 0)) == {0, 1}


def test_a_mask_in_the_observation_is_the_only_mask():
    run = rlcli.train({"agent": DQN, "steps": 130, "eval": {"episodes": 1}}, env=cases.MaskInObservation)
    result = rlcli.export(run)
    assert set(result.inputs) == {"observation.action_mask", "observation.observation"}
    for action, mask in enumerate(np.eye(3, dtype=np.int8)):
        assert drawn(result.file, {"observation": np.float32([1]), "action_mask": mask}, 1) == action
        found = survey(rlcli.load(run), None, dict(enumerate(mask)), None, False)
        assert (found.actions[0] == action).all() and not found.notes
    assert [axis.name for axis in survey(rlcli.load(run), None, {}, None, False).axes] == [
        "observation['observation'][0]"
    ]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (f"{EXAMPLES}/cross_entropy.py:CrossEntropy", "torch.onnx.export"),
        (
            {"name": "linear-vfa", "features": f"{EXAMPLES}/random_features.py:RandomFeatures"},
            "built-in features",
        ),
    ],
)
def test_python_code_is_refused(agent, cause, monkeypatch):
    run = train(agent)
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("another user").resolve()))
    with pytest.raises(rlcli.InputError, match="--trust"):
        rlcli.export(run)
    with pytest.raises(rlcli.InputError, match=cause):
        rlcli.export(run, trust=True)


def test_bad_input(monkeypatch):
    run = train(DQN)
    for out, cause in [
        (run.checkpoint, r"End its name with \.onnx"),
        (run.checkpoint / "a.onnx", "Cannot write"),
    ]:
        with pytest.raises(rlcli.InputError, match=cause):
            rlcli.export(run, out)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(rlcli.InputError, match=r"pip install '\.\[onnx\]'"):
        rlcli.export(run)
