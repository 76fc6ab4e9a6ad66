import copy
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fixtures import tiny

import rlcli
from rlcli.config.sources import draft_from
from rlcli.training.run import Run

TESTS = Path(__file__).parent
EXAMPLE = TESTS.parent / "examples" / "munchausen.py"
AGENTS = TESTS / "fixtures" / "torch_agents.py"
SPOT = f"{TESTS / 'test_images.py'}:Spot"
REPLAY = {"learning_starts": 20, "batch_size": 16, "target_every": 15, "tau": 0.5}
ROLLOUT = {"rollout_steps": 32, "batch_size": 16, "epochs": 2}


def config(name, env="CartPole-v1", agent=(), **top):
    usual = ROLLOUT if name in ("Clipped", "BareLogits", "WideCritic") else REPLAY
    reference = f"{EXAMPLE if name == 'Munchausen' else AGENTS}:{name}"
    env = f"{AGENTS}:{env}" if env in ("Aim", "Turns") else env
    return tiny.config(reference, env, usual | {"network": {"hidden": [16]}} | dict(agent), **top)


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def test_the_example_is_short_and_learns_cartpole():
    assert len(EXAMPLE.read_text().splitlines()) <= 40
    overrides = {"threads": 1, "steps": 12_000, "stop.return": 200, "eval.every": 1000, "eval.episodes": 3}
    assert rlcli.train(EXAMPLE.with_suffix(".yaml"), overrides).mean_return >= 200


def test_the_example_learns_from_an_image_beside_a_vector():
    env = {"id": SPOT, "kwargs": {"vector": True}}
    result = rlcli.train(config("Munchausen", env, {"lr": 3e-3}, steps=600, eval={"episodes": 30}))
    assert result.mean_return == 1


@pytest.mark.parametrize(  # on Aim, chance earns -1.7 and the best constant action -0.33
    ("name", "env", "steps", "least"),
    [("Clipped", f"{TESTS / 'fixtures/cases.py'}:MaskMethod", 900, 10), ("Clipped", "Aim", 1600, -0.15),
     ("DDPG", "Aim", 600, -0.15)],
)  # fmt: skip
def test_other_losses_learn(name, env, steps, least):
    settings = config(name, env, {"lr": {"start": 1e-2, "end": 1e-3}}, steps=steps, eval={"episodes": 20})
    assert least <= rlcli.train(settings | {"checkpoint": {}, "log": {}}).mean_return <= 10


@pytest.mark.parametrize(
    ("name", "env"),
    [("Munchausen", "CartPole-v1"), ("Munchausen", SPOT), ("Elaborate", SPOT), ("SeesMasks", "Turns"),
     ("DDPG", "Aim"), ("Soft", "Aim"), ("Clipped", "Turns"), ("Clipped", "Aim")],
    ids=lambda value: value.rpartition(":")[2],
)  # fmt: skip
def test_it_resumes_exactly_and_exports(name, env):
    settings = config(name, env, steps=120)
    settings["env"] = {"id": settings["env"], "num_envs": 2}
    tiny.train("whole", settings)
    assert tiny.train("part", settings, stop_at=50).steps < 120
    rlcli.resume("part")
    assert tiny.outcome("part") == tiny.outcome("whole")
    pytest.importorskip("onnxruntime")
    assert "action" in rlcli.export("whole", actions="sampled").outputs  # it checks the greedy model too


def test_evaluating_leaves_training_as_it_was_though_the_policy_draws_numbers():
    runs = [
        rlcli.train(config("Elaborate", SPOT, steps=60, eval={"every": n, "episodes": 1})) for n in (10, None)
    ]
    assert torch.equal(*(weights(rlcli.load(run).agent.cnn) for run in runs))


@pytest.mark.parametrize("name", ["Q", "Clipped"])
def test_values_bootstrap_at_a_time_limit_and_come_in_the_tasks_units(name):
    env = {"id": f"{AGENTS}:Constant", "max_episode_steps": 5}
    agent = {"gamma": 0.5, "lr": {"start": 1e-2, "end": 1e-3}}
    policy = rlcli.load(rlcli.train(config(name, env, agent, steps=500, checkpoint={})))
    assert policy.value(0) == pytest.approx(200, rel=0.03)


def test_gradients_are_those_of_plain_torch_with_a_network_used_twice():
    with Run(draft_from(config("Q", agent={"max_grad_norm": None}))) as run:
        agent, (x, y) = run.agent.own, torch.randn(2, 32, 4)
        named = agent.q.body.named
        plain = copy.deepcopy(list(named.values()))
        optimizer = torch.optim.Adam(plain)

        def reference(inputs):
            return (inputs @ plain[0] + plain[1]).relu() @ plain[2] + plain[3]

        for _ in range(3):
            agent.minimize((agent.q(x) * agent.q(y)).mean())
            optimizer.zero_grad()
            (reference(x) * reference(y)).mean().backward()
            optimizer.step()
        torch.testing.assert_close(list(named.values()), plain)
        torch.testing.assert_close([w.grad for w in named.values()], [w.grad for w in plain])
        agent.q.zero_grad()
        assert all(weight.grad is None for weight in [*agent.q.parameters(), *agent.target.parameters()])


def test_the_schedule_sets_only_the_rates_that_were_left_to_it():
    for name, env, last in (("Q", "CartPole-v1", 0.02), ("Elaborate", SPOT, 0.002 * 0.99)):
        with Run(draft_from(config(name, env, {"lr": {"start": 0.01, "end": 0.03, "steps": 44}}))) as run:
            agent = run.agent.own
            step = rlcli.Transition(run.spaces, 1)
            for agent.steps in range(1, 23):
                agent.observe(step)
            assert agent.optimizer.param_groups[0]["lr"] == pytest.approx(last)
            assert ("agent.lr has no effect" in agent.caution) == (name == "Elaborate")


def test_a_warm_start_takes_over_modules_and_their_targets():
    first = rlcli.load(rlcli.train(config("Q", steps=100), out="first")).agent
    assert not torch.equal(weights(first.q), weights(first.target))
    with Run(draft_from(config("Munchausen", seed=1, start_from="first"))) as run:
        assert torch.equal(weights(run.agent.q), weights(first.q))
        assert torch.equal(weights(run.agent.q_target), weights(first.q))
        np.testing.assert_allclose(run.agent.inputs.moments[1], first.inputs.moments[1], rtol=1e-4)
    assert rlcli.train(config("Q", steps=40), start_from="first").updates
    with pytest.raises(rlcli.InputError, match="no module named actor"):
        rlcli.train(config("Clipped"), start_from="first")


def test_other_actions_are_refused():
    class Flags(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.MultiBinary(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 0.0, True, False, {}

    with pytest.raises(rlcli.InputError, match="needs Discrete actions or a Box"):
        rlcli.train(config("Q", env={}), env=Flags)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("NoScalar", "loss has shape [16, 1]. It must be one number"),
        ("NoReturn", "loss is None"),
        ("Detached", "loss has no gradient"),
        ("NotANumber", "its loss is nan"),
        ("RootOfZero", "gradient is not finite"),
        ("Crossed", "shapes [16] and [16, 1] to sub"),
        ("CrossedInLoss", "shapes [16] and [16, 1] to mse_loss"),
        ("Forgotten", "depends on bonus, whose parameters no optimiser has"),
        ("Unsaved", "optimizer trains parameters that would not be saved"),
        ("NoOptimizer", "assigned no optimiser"),
        ("TakenName", "assigns self.value, which its base uses"),
        ("TakenMethod", "Its base calls update(self)"),
        ("NoLoss", "must define loss(self, batch)"),
        ("ChoosesItself", "of shape [3] for a batch of 3. It must be [3, 2]"),
        ("ExtraInput", "made for [batch, 4] numbers was given [3, 8]"),
        ("BareLogits", "it must return a Categorical"),
        ("WideCritic", "critic returned shape [3, 2]"),
    ],
)
def test_a_mistake_gets_a_plain_message(name, said):
    with pytest.raises((rlcli.InputError, rlcli.JobError), match=re.escape(said)):
        rlcli.train(config(name))
