"""Feature maps against their definitions."""

import itertools
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from probes import LINEAR, Noise, train

import rlcli
from rlcli.config.schema import FeatureSettings
from rlcli.engines.linear.function import LinearFunction
from rlcli.envs.describe import describe
from rlcli.spaces import Observations

PLANE = spaces.Box(np.array([-2, 10], "f4"), np.array([2, 30], "f4"))
POINTS = np.random.default_rng(0).uniform(PLANE.low, PLANE.high, (60, 2)).astype(np.float32)
UNIT = (POINTS.astype(float) - PLANE.low) / (PLANE.high - PLANE.low)


class Features:
    def __init__(self, space, sample=None, shape="state", **settings):
        self.layout = Observations(describe(space, "observation"))
        seen = None if sample is None else partial(self.rows, sample)
        self.function = LinearFunction(FeatureSettings(**settings), self.layout, shape, 3, seen)

    def rows(self, observations):
        return np.concatenate([self.layout.encode(observation) for observation in observations])

    def sparse(self, observations):
        return self.function.encode(self.rows(observations))

    def __call__(self, observations):
        encoded = self.sparse(observations)
        indices, values = encoded.indices, encoded.values
        assert indices.min() >= 0
        dense = np.zeros((len(indices), self.function.features.size))
        np.add.at(dense, (np.arange(len(indices))[:, None], indices), values)
        return dense


def assert_same_columns(found, expected):
    """The order of the features is free."""
    found, expected = (
        np.array(sorted(np.transpose(x).tolist(), key=sum)) for x in (found, np.transpose(expected))
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_fourier():
    expected = [np.cos(np.pi * UNIT @ c) for c in itertools.product(range(4), repeat=2)]
    assert_same_columns(Features(PLANE, name="fourier", order=3)(POINTS), expected)


def test_radial_basis():
    centres = itertools.product([0, 0.5, 1], repeat=2)
    expected = [np.exp(-np.square(UNIT - c).sum(1) / (2 * 0.25**2)) for c in centres]
    assert_same_columns(Features(PLANE, name="rbf", tiles=3)(POINTS), expected)


def test_polynomial():
    x, y = (2 * UNIT - 1).T
    expected = [x**i * y**j for i in range(4) for j in range(4 - i)]
    assert_same_columns(Features(PLANE, name="polynomial", order=3)(POINTS), expected)


def test_raw_scales_numbers_and_makes_categories_one_hot():
    space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(2, 10, (2,))])
    assert Features(space, name="raw", bias=True)([(6, [7, 2])]).tolist() == [[0.25, -1, 0, 1, 0, 1]]
    assert Features(space, name="raw", bias=False)([(7, [5, 20])]).tolist() == [[0.5, 2, 0, 0, 1]]


def test_two_points_share_a_feature_for_each_asymmetrically_shifted_tiling_that_joins_them():
    x = Features(PLANE, name="tiles", tiles=4, tilings=8)(POINTS)
    shared = 0
    for t in range(8):
        cells = np.floor(4 * UNIT + t * np.array([1, 3]) / 8 % 1)
        shared += (cells[:, None] == cells).all(-1)
    assert (x @ x.T == shared).all() and len(np.unique(shared)) > 6


def test_aggregation_makes_equal_groups():
    states = Features(spaces.Discrete(1000, start=1), name="aggregation", tiles=10)(range(1, 1001))
    assert (states == np.eye(10).repeat(100, axis=0)).all()
    x, cells = Features(PLANE, name="aggregation", tiles=3)(POINTS), np.floor(3 * UNIT)
    assert (x @ x.T == (cells[:, None] == cells).all(-1)).all()


@pytest.mark.parametrize("name", ["auto", "one-hot"])
@pytest.mark.parametrize("shape", ["state", "state-action"])
def test_a_table_has_one_feature_for_each_state(name, shape):
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.Box(4, 5, (1,), int)])
    states = [(a, [b, c], [d]) for a, b, c, d in itertools.product((-1, 0, 1), (0, 1), (0, 1), (4, 5))]
    x = Features(space, shape=shape, name=name)(states)
    assert x.shape[0] == x.shape[1] and (x @ x.T == np.eye(len(x))).all()


def test_tiles_never_blur_the_action_or_a_small_category():
    space = spaces.Tuple([PLANE, spaces.Discrete(2)])
    x = Features(space, shape="state-action", name="tiles", tiles=2, tilings=4)(
        [(POINTS[0], 0), (POINTS[0], 1)]
    )
    assert (x @ x.T == 4 * np.eye(6)).all()


@pytest.mark.parametrize("size", [1, 4096, 2**20])
def test_a_huge_grid_is_hashed_and_a_step_touches_one_feature_for_each_tiling(size):
    features = Features(spaces.Box(0, 1, (30,)), name="tiles", tiles=10, tilings=8, max_size=size)
    indices = features.sparse(np.random.default_rng(0).random((100, 30))).indices
    assert indices.shape == (100, 8) and len(features.function.weights) == size
    assert indices.min() >= 0 and indices.max() < size
    assert len(np.unique(indices)) > 0.9 * size * (1 - (1 - 1 / size) ** 800)  # as if drawn at random


@pytest.mark.parametrize("name", ["tiles", "aggregation", "fourier", "rbf", "polynomial"])
def test_a_state_outside_the_bounds_is_encoded_as_the_nearest_inside(name):
    features = Features(PLANE, name=name)
    assert (features([[-50, 1e30], [3, 15]]) == features([[-2, 30], [2, 15]])).all()


@pytest.mark.parametrize("infinity", [np.inf, np.finfo("f4").max])
def test_bounds_come_from_the_config_then_the_space_then_a_sample(infinity):
    space = spaces.Box(np.array([-1, -infinity, -infinity, -infinity], "f4"), np.full(4, infinity, "f4"))
    sample = [[0, 0, 10, 0], [4, 8, 14, 0]]
    bounds = Features(space, sample, name="tiles", low=[None, -3, None, None]).function.bounds
    assert bounds.tolist() == [[-1, -3, 9, -1], [5, 10, 15, 1]]


@pytest.mark.parametrize(
    ("space", "sample", "bounds"),
    [
        (spaces.Box(0, 20, (1,)), [4, 8], [0, 20]),
        (spaces.Box(0, 1e9, (1,)), [4, 8], [0, 9]),
        (spaces.Box(0, 1, (1,)), [-2, 2], [-3, 3]),
        (spaces.Box(0, 255, (1,), np.uint8), [0, 3], [0, 4]),
        (spaces.Box(0, 255, (1,)), [7, 7], [0, 255]),
        (spaces.MultiDiscrete([1000]), [0, 3], [0, 999]),
    ],
    ids=["borne out", "far", "exceeded", "small codes", "constant", "category"],
)
def test_a_declared_bound_counts_only_if_the_sample_bears_it_out(space, sample, bounds):
    function = Features(space, [[number] for number in sample], name="tiles").function
    assert function.bounds[:, 0].tolist() == bounds


def test_a_checkpoint_carries_its_estimated_bounds():
    agent = LINEAR | {"method": "td", "policy": "random", "features": {"name": "tiles", "tiles": 8}}
    result = train(agent, "CartPole-v1", 500)
    assert rlcli.evaluate(result, episodes=1, seed=0).value_error == result.value_error


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (PLANE, {"name": "one-hot"}, "need discrete observations"),
        (spaces.MultiDiscrete([100] * 5), {"name": "one-hot"}, "Use tiles"),
        (spaces.Box(0, 1, (30,)), {"name": "fourier"}, r"Lower agent\.features\.order"),
        (PLANE, {"low": [0]}, "has 1 numbers, but an observation has 2"),
        (PLANE, {"low": [0, 5], "high": [1, 5]}, "must be below"),
        (spaces.Box(0, 255, (36, 36, 3), np.uint8), {}, "cannot read images"),
    ],
)
def test_features_that_cannot_serve_are_refused(space, settings, message):
    with pytest.raises(rlcli.InputError, match=message):
        train(LINEAR | {"features": settings}, partial(Noise, observations=space), 10)
