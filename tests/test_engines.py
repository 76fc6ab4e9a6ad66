"""The compiled engine against plain torch, and the two engines against each other."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import AGENTS, Noise, train, weights
from safetensors.numpy import load_file

import rlcli
from rlcli.config.schema import NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.backend import Backend
from rlcli.engines.compiled.network import CompiledMLP
from rlcli.engines.torch.network import TorchNetwork
from rlcli.errors import NotFinite

NEURAL_AGENTS = [name for name, agent in AGENTS.items() if "network" in agent]


def architecture(hidden, activation="relu", layer_norm=False, inputs=5, constants=0, limit=None):
    settings = NetworkSettings(hidden=hidden, activation=activation, layer_norm=layer_norm)
    return Architecture(settings, inputs, 3, constants=constants, max_grad_norm=limit)


def make(engine, shape):
    rng = np.random.default_rng(0)
    return CompiledMLP(shape, rng) if engine == "compiled" else TorchNetwork(shape, rng, "cpu")


def flat(values):
    """A network's parameters or gradient as NumPy, sharing its memory."""
    return values.numpy() if isinstance(values, torch.Tensor) else values


class Reference:
    """The same network in float64, with torch's own layers, clipping and Adam."""

    def __init__(self, network):
        self.shape = network.architecture
        self.parameters = torch.tensor(flat(network.parameters), dtype=float, requires_grad=True)

    def __call__(self, inputs):
        shapes, settings = self.shape.shapes(), self.shape.settings
        parts = self.parameters.split([int(np.prod(shape)) for shape in shapes.values()])
        w = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        x = torch.as_tensor(inputs, dtype=float)
        for layer in range(len(settings.hidden) + 1):
            x = x @ w[f"layer{layer}.weight"] + w[f"layer{layer}.bias"]
            if layer < len(settings.hidden):
                if settings.layer_norm:
                    gain, bias = w[f"layer{layer}.norm_gain"], w[f"layer{layer}.norm_bias"]
                    x = torch.nn.functional.layer_norm(x, x.shape[1:], gain, bias)
                x = getattr(torch, settings.activation)(x)
        return torch.cat([x, w.get("constants", torch.zeros(0)).expand(len(x), -1)], 1)

    def backward(self, inputs, output_gradient):
        self.parameters.grad = None
        self(inputs).backward(torch.tensor(output_gradient, dtype=float))
        return self.parameters.grad.numpy()


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5 * abs(expected).max())


def check_one_step(network, inputs, rng):
    reference = Reference(network)
    expected = reference(inputs).detach().numpy()
    close(network.predict(inputs), expected)
    close(network.forward(inputs), expected)
    network.predict(inputs[::-1].repeat(2, axis=0))  # must not disturb what `forward` remembered
    slope = rng.standard_normal(expected.shape, np.float32)
    network.step(slope, 1e-3)
    close(flat(network.gradient), reference.backward(inputs, slope))


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    ("hidden", "layer_norm", "constants"),
    [([], False, 2), ([1], False, 0), ([17, 33], False, 2), ([64, 7, 40], False, 0), ([33, 17], True, 1)],
)
def test_outputs_and_gradients_at_every_batch_size(engine, activation, hidden, layer_norm, constants):
    network = make(engine, architecture(hidden, activation, layer_norm, constants=constants))
    rng = np.random.default_rng(1)
    flat(network.parameters)[:] += rng.normal(0, 0.2, len(network.parameters))
    for rows in (1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 300, 129, 7, 1):
        check_one_step(network, rng.standard_normal((rows, 5), np.float32), rng)


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    ("hidden", "layer_norm", "width"), [([], False, 5), ([7, 9], True, 40), ([64, 128, 64], False, 2)]
)
def test_the_gradient_at_the_inputs_is_autograds_and_disturbs_no_step(
    engine, activation, hidden, layer_norm, width
):
    shape = architecture(hidden, activation, layer_norm, inputs=width, constants=1)
    network, rng = make(engine, shape), np.random.default_rng(1)
    if 128 in hidden:
        shape.named(flat(network.parameters))["layer1.bias"][:100] = -30  # dead units are skipped
    for rows in (1, 5, 64):
        reference, before = Reference(network), flat(network.parameters).copy()
        inputs, others = rng.standard_normal((2, rows, width), np.float32)
        network.forward(others)
        outputs, input_gradient = network.differentiate(inputs)
        expected = reference(given := torch.tensor(inputs, dtype=float, requires_grad=True))
        close(outputs, expected.detach().numpy())
        for slope in rng.standard_normal((2, rows, 4), np.float32):
            (wanted,) = torch.autograd.grad(expected, given, torch.tensor(slope), retain_graph=True)
            close(input_gradient(slope), wanted.numpy())
        assert (flat(network.parameters) == before).all()
        network.step(slope, 1e-3)
        close(flat(network.gradient), reference.backward(others, slope))


@pytest.mark.parametrize("threads", [1, 2])
def test_the_built_in_network_meets_autograd_as_any_module_does(threads):
    network = make("torch", architecture([9, 8], "tanh"))
    module, reference = network.module, Reference(network)
    first, second = torch.randn(2, 32, 5, generator=torch.Generator().manual_seed(0))

    def used_twice(function, dtype):
        return (function(first.to(dtype)) * function(second.to(dtype))).sum()

    def penalty(function, dtype):
        inputs = first.to(dtype).clone().requires_grad_()
        return torch.autograd.grad(function(inputs).sum(), inputs, create_graph=True)[0].square().sum()

    def joined(tensors):
        return torch.cat([tensor.flatten() for tensor in tensors]).numpy()

    with Backend("torch", "cpu", threads, "").limited_threads():
        for loss, to_none in itertools.product((used_twice, penalty), (False, True)):
            expected = torch.autograd.grad(loss(reference, float), reference.parameters)[0].numpy()
            module.zero_grad(set_to_none=to_none)
            weights = list(module.parameters())
            found = torch.autograd.grad(loss(module, torch.float32), weights, materialize_grads=True)
            close(joined(found), expected)
            assert all(weight.grad is None or not weight.grad.any() for weight in weights)
            for times in (1, 2) if loss is used_twice else ():
                loss(module, torch.float32).backward()
                close(joined(weight.grad for weight in weights), times * expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_torch_engine_has_the_right_gradients_on_any_number_of_threads(threads):
    network, rng = make("torch", architecture([33, 1, 17])), np.random.default_rng(1)
    with Backend("torch", "cpu", threads, "").limited_threads():
        for rows in (64, 3, 64):
            check_one_step(network, rng.standard_normal((rows, 5), np.float32), rng)


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("hidden", [[256, 256], [130, 300, 67]])
def test_wide_layers_whose_units_die_and_revive(hidden, one_hot, layer_norm):
    shape = architecture(hidden, layer_norm=layer_norm, inputs=200 if one_hot else 4)
    network, rng = make("compiled", shape), np.random.default_rng(2)
    named = shape.named(network.parameters)
    for rows, dead in [(64, 0.7), (64, 0.9), (1, 0.5), (300, 0), (3, 0.9), (32, 1), (128, 0.5), (64, 0.98)]:
        for layer, width in enumerate(hidden):
            bias = named[f"layer{layer}.{'norm_bias' if layer_norm else 'bias'}"]
            bias[:] = np.where(rng.random(width) < dead, -30, rng.normal(0, 0.2, width))
        inputs = np.eye(200)[rng.integers(60, size=rows)] if one_hot else rng.normal(size=(rows, 4))
        check_one_step(network, inputs.astype(np.float32), rng)


def test_tanh_is_accurate_over_its_whole_range():
    network = make("compiled", architecture([1], "tanh", inputs=1))
    network.parameters[:] = [1, 0, 1, 1, 1, 0, 0, 0]
    x = np.concatenate([np.linspace(-12, 12, 4001), np.geomspace(1e-20, 1e20, 200)], dtype=np.float32)
    np.testing.assert_allclose(network.predict(x[:, None])[:, 0], np.tanh(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("limit", [None, 3.0])
@pytest.mark.parametrize("hidden", [[12, 9], [160, 160]])
def test_adam_and_clipping(engine, limit, hidden):
    """Units fall silent along the way, and their momentum must go on moving their weights."""
    network = make(engine, architecture(hidden, inputs=20, constants=1, limit=limit))
    reference, rng, norms = Reference(network), np.random.default_rng(3), []
    optimizer = torch.optim.Adam([reference.parameters])
    for step in range(20):
        inputs = np.eye(20, dtype=np.float32)[rng.integers(2, size=8) + 2 * (step // 4)]
        slope = rng.standard_normal((8, 4), np.float32) * np.float32(10.0 ** (step % 3 - 1))
        optimizer.param_groups[0]["lr"] = lr = 1e-3 / (1 + step % 4)
        network.forward(inputs)
        network.step(slope, lr)
        reference.backward(inputs, slope)
        norms.append(torch.nn.utils.clip_grad_norm_([reference.parameters], limit or np.inf))
        optimizer.step()
    assert min(norms) < 3 < max(norms)
    np.testing.assert_allclose(flat(network.parameters), reference.parameters.detach(), atol=2e-5)


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("tau", [0.25, 1.0])
def test_follow_moves_part_of_the_way(engine, tau):
    target, source = (make(engine, architecture([8], layer_norm=True, constants=1)) for _ in range(2))
    inputs, before = np.ones((6, 5), np.float32), flat(target.parameters).copy()
    target.predict(inputs)
    flat(source.parameters)[:] += 1
    target.follow(source, tau)
    np.testing.assert_allclose(flat(target.parameters), before + tau, atol=1e-6)
    close(target.predict(inputs), Reference(target)(inputs).detach().numpy())


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("rows", [1, 64])
def test_a_nan_weight_is_not_mistaken_for_a_dead_unit(engine, activation, rows):
    network, inputs = make(engine, architecture([256, 256], activation)), np.ones((rows, 5), np.float32)
    flat(network.parameters)[0] = np.nan
    with pytest.raises(NotFinite):
        network.step(network.forward(inputs), 1e-3)
        network.forward(inputs)


@pytest.mark.parametrize("name", NEURAL_AGENTS)
def test_the_engines_learn_alike_and_load_each_others_checkpoints(name):
    agent = AGENTS[name] | {"lr": 1e-3, "max_grad_norm": 1.0}
    agent["network"] = {"hidden": [16, 8], "activation": "tanh", "layer_norm": True}
    results = {engine: train(agent, Noise, 60, 2, engine=engine) for engine in ("compiled", "torch")}
    ours, theirs = (load_file(result.checkpoint) for result in results.values())
    assert ours.keys() == theirs.keys() and results["torch"].updates == results["compiled"].updates > 1
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=2e-5, err_msg=key)
    for result in results.values():
        compiled, torched = (rlcli.load(result, engine=engine) for engine in results)
        assert (compiled.backend.engine, torched.backend.engine) == ("compiled", "torch")
        for observation in np.random.default_rng(0).uniform(-1, 1, (5, 3)):
            assert compiled.value(observation) == pytest.approx(torched.value(observation), abs=1e-4)
            assert compiled.act(observation) == torched.act(observation)


@pytest.mark.parametrize(
    ("name", "engine"), [*((name, "compiled") for name in AGENTS), ("dqn", "torch"), ("ppo", "torch")]
)
def test_one_seed_gives_the_same_file_twice_and_another_seed_does_not(name, engine):
    def make_env():
        return Noise(observations=spaces.Discrete(5))

    first, again, other = (train(name, make_env, 100, 2, engine=engine, seed=seed) for seed in (1, 1, 2))
    assert first.checkpoint.read_bytes() == again.checkpoint.read_bytes()
    assert weights(first) != weights(other)
