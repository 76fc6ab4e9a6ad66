"""A network's inputs follow what is seen, whatever an observation's shape, type and declared bounds."""

import numpy as np
import pytest
import torch
from fixtures import cases
from gymnasium import spaces
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rlcli
from rlcli.config.schema import NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.inputs import Inputs
from rlcli.engines.torch.modules import split_inputs
from rlcli.envs.describe import describe
from rlcli.evaluation.maps import survey
from rlcli.spaces import Observations, OutsideSpace, calibrated, declared

QUICK = {
    "ppo": {"name": "ppo", "rollout_steps": 128, "epochs": 4, "lr": 3e-3},
    "dqn": {"name": "dqn", "learning_starts": 100, "train_every": 4, "batch_size": 32, "gamma": 0.5},
    "reinforce": {"name": "reinforce", "lr": 1e-2, "gamma": 0.5},
    "actor-critic": {"name": "actor-critic", "lr": 3e-3, "gamma": 0.5},
}


def train(env, agent, steps=1500):
    config = {"agent": agent, "steps": steps, "threads": 1, "device": "cpu"}
    return rlcli.train(config | {"eval": {"episodes": 10, "every": None}}, env=env, out="run")


def layout_of(space, seen):
    plain = describe(space, "observation")
    found = calibrated(plain, seen)
    assert declared(found) == plain
    return Observations(found)


def network_inputs(layout, observations, normalize=True):
    """All that a torch module is given, flat, once the statistics have seen these observations."""
    inputs, rows = Inputs(layout, normalize), np.concatenate([layout.encode(seen) for seen in observations])
    architecture = Architecture(NetworkSettings(), inputs.size, 1, tuple(layout.images))
    numbers, images = split_inputs(architecture, torch.from_numpy(inputs(rows, True)))
    return torch.cat([part.flatten(1) for part in (numbers, *images)], 1).numpy()


@settings(max_examples=300)
@given(
    shape=st.sampled_from([(), (1,), (3, 4), (7, 7, 3), (2, 5, 5), (8, 6, 5), (2, 5, 5, 3), (40, 40)]),
    dtype=st.sampled_from(["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]),
    bounds=st.sampled_from(["tight", "widest", "wrong"]),
    scale=st.sampled_from([1e-9, 1e-3, 1, 20, 1e12]),
    offset=st.sampled_from([0, 1, -100, 200, 3e4, 1.7e9, -1.7e15]),
    nesting=st.sampled_from(["none", "dict", "deep"]),
    seed=st.integers(0, 99),
)
def test_a_disguised_cue_reaches_the_network_at_a_useful_size(
    shape, dtype, bounds, scale, offset, nesting, seed
):
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind == "b":
        scale, offset = 1, 0
    limits = np.finfo(dtype) if kind == "f" else np.iinfo("u1" if kind == "b" else dtype)
    widest = (0, 1) if kind == "b" else (limits.min, limits.max)
    assume(float(widest[0]) <= offset and offset + scale <= float(widest[1]))
    off, on = np.array([offset, offset + scale]).astype(dtype)
    assume(abs(float(on) - float(off) - scale) < 0.1 * scale)  # the type itself can hold the cue
    low, high = {"tight": (off, on), "widest": widest, "wrong": (0, 1)}[bounds]
    space = spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)

    cues, place = np.append([0, 1], rng.integers(2, size=30)), rng.integers(np.prod(shape, dtype=int))
    seen = [np.full(shape, off, dtype) for _ in cues]
    for array, cue in zip(seen, cues, strict=True):
        array.flat[place] = on if cue else off
    if nesting != "none":
        space = spaces.Dict(cue=space, board=spaces.Box(0, 1, (5, 5, 1), bool), mode=spaces.Discrete(2))
        seen = [{"cue": array, "board": np.zeros((5, 5, 1), bool), "mode": 0} for array in seen]
    if nesting == "deep":
        space, seen = spaces.Tuple([spaces.MultiBinary(3), space]), [([1, 0, 1], part) for part in seen]

    found = network_inputs(layout_of(space, seen[:6]), seen)
    assert abs(found[cues == 1].mean(0) - found[cues == 0].mean(0)).max() > 0.9
    assert abs(found).max() <= 10


@pytest.mark.parametrize(
    ("shape", "dtype", "high", "values"),
    [((4, 10, 10), bool, 1, 2), ((2, 6, 6), "f4", 1, 2), ((2, 40, 40), "u1", 255, 120)],
)
def test_boards_of_flags_and_pictures_keep_their_contrast_and_their_size(shape, dtype, high, values):
    seen = np.random.default_rng(0).integers(values, size=(6, *shape)).astype(dtype)
    layout = layout_of(spaces.Box(0, high, shape, dtype), list(seen))
    np.testing.assert_allclose(network_inputs(layout, seen), seen.reshape(6, -1) / high, rtol=1e-6)
    assert 4 * Inputs(layout, True).width == 4 * layout.width == seen[0].nbytes


def test_quiet_cells_stay_quiet_unless_they_are_in_another_unit():
    spreads = np.array([[100, 100, 25, 1e-2, 1e-6], [1, 1, 1, 1, 1]])  # a channel, then a column
    seen = np.random.default_rng(0).normal(50, spreads[:, None], (500, 2, 5, 5))
    found = network_inputs(layout_of(spaces.Box(-1e9, 1e9, (2, 5, 5), float), list(seen[:6])), seen)
    expected = [[0.5, 0.5, 0.125, 0.5, 0.5], [0.5] * 5]
    np.testing.assert_allclose(found.reshape(seen.shape).std(axis=(0, 2)), expected, rtol=0.15)


def test_a_standardised_board_is_stored_at_a_byte_a_cell():
    assert layout_of(cases.SmallCodes.observation_space, [cases.SmallCodes().reset()[0]]).width == 37


def test_only_numbers_that_float32_would_lose_get_an_origin():
    seen = [np.array([1.7e9 + t, 3e4 + t, 1e5, 0.5 + 1e-4 * t, 1e9 * (1 + t), 1.7e12]) for t in range(6)]
    layout = layout_of(spaces.Box(0, 2e12, (6,), np.float64), seen)
    assert layout.origin.tolist() == [1.7e9, 0, 0, 0, 0, 1.7e12]
    assert (layout.low + layout.origin == 0).all() and (layout.high + layout.origin == 2e12).all()
    np.testing.assert_allclose(network_inputs(layout, seen, False), seen - layout.origin, rtol=1e-7)


class Timestamp(cases.Pick):
    observation_space = spaces.Dict(at=spaces.Box(0, 2**62, (), np.int64), mode=spaces.Discrete(2))

    def observe(self):
        return {"at": np.int64(1_700_000_000_000 + self.cue), "mode": np.int64(1)}


class Meter(cases.Pick):
    """It drifts upwards, and returns float64 though it declares float32."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)

    def observe(self):
        return np.array([1.7e9 + self.t + 30 * self.cue])


class MeterGrid(cases.Pick):
    observation_space = spaces.Box(0, np.inf, (1, 5, 5), np.float64)

    def observe(self):
        return np.full((1, 5, 5), 1.7e9 + 20 * self.cue)


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        *((cases.LargeOffset, agent) for agent in QUICK),
        *((env, "ppo") for env in (Timestamp, Meter, MeterGrid)),
        (cases.PriceWindow, "ppo"),
        (cases.WideBounds, "ppo"),
        (cases.SmallCodes, "ppo"),
        (cases.SmallCodes, "dqn"),
    ],
)
def test_the_cue_is_learned_and_read_again_once_loaded_or_exported(env, agent):
    run, copy = train(env, QUICK[agent], 1500), env()
    assert run.mean_return >= 9.5
    policy, session = (
        rlcli.load(run),
        pytest.importorskip("onnxruntime").InferenceSession(rlcli.export(run).file),
    )
    for seed in range(8):
        seen, _ = copy.reset(seed=seed)
        parts = {f".{key}": part for key, part in seen.items()} if isinstance(seen, dict) else {"": seen}
        feeds = {f"observation{key}": np.array([part]) for key, part in parts.items()}
        assert policy.act(seen) == session.run(["action"], feeds)[0][0] == copy.cue


def test_a_critic_tells_large_offsets_apart():
    class Paid(cases.LargeOffset):
        def reward(self, action):
            return float(self.cue)

    policy = rlcli.load(train(Paid, {"name": "critic", "gamma": 0.0, "lr": 1e-2}))
    assert [policy.value([1.7e9 + step]) for step in (0, 20)] == pytest.approx([0, 1], abs=0.1)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("offset", "bound"), [(0, np.inf), (0, 1000), (1.7e9, np.inf)])
def test_a_map_shows_the_range_seen(offset, bound, normalize):
    class Level(cases.Pick):
        observation_space = spaces.Box(-bound, bound, (1,), np.float64)

        def observe(self):
            return offset + self.np_random.random(1)

    run = train(Level, QUICK["ppo"] | {"normalize_observations": normalize}, steps=200)
    values = survey(rlcli.load(run), None, {}, None, False).axes[0].values - offset
    assert 0 <= values[0] < 0.05 and 0.95 < values[-1] <= 1


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 9, (1,)), spaces.Box(0, 9, ()), spaces.Box(0, 9, (1,), "u1"), spaces.Discrete(9)]
)
def test_one_number_is_one_number(space):
    layout = layout_of(space, [3, [3]])
    for value in (3, 3.0, np.float32(3), [3], np.array([3]), np.array(3)):
        assert layout.columns(layout.encode(value)).tolist() == [[3]]
    with pytest.raises(OutsideSpace, match="has shape"):
        layout.encode([3, 3])


@pytest.mark.parametrize("value", [300, -1, 0.5])
def test_a_byte_is_never_wrapped(value):
    space, odd = spaces.Box(0, 255, (2,), np.uint8), np.array([7, value])
    widened = layout_of(space, [odd])
    assert widened.columns(widened.encode(odd)).tolist() == [[7, value]]
    with pytest.raises(OutsideSpace, match=f"holds {value}.*float32"):
        layout_of(space, [np.array([7, 8])]).encode(odd)
