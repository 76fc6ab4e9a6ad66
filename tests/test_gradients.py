"""Each agent's hand-derived gradient, as it reaches the weights, against autograd of the textbook loss."""

import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from probes import Noise
from torch.distributions import Categorical, Normal

from rlcli.engines.compiled.network import CompiledMLP

GAMMA, COPIES = 0.9, 3
ACTIONS = {
    "discrete": (spaces.Discrete(3), False),
    "masked": (spaces.Discrete(4), True),
    "multi-discrete": (spaces.MultiDiscrete([2, 3]), False),
    "multi-discrete-masked": (spaces.MultiDiscrete([3, 4]), True),
    "multi-binary": (spaces.MultiBinary(3), False),
    "box": (spaces.Box(-2, 3, (2,)), False),
}


class Recording(CompiledMLP):
    """Starts far from zero, and keeps the weights and the gradient of each step."""

    def __init__(self, architecture, rng, made):
        super().__init__(architecture, rng)
        self.parameters[:] = np.random.default_rng(len(made)).normal(0, 0.3, len(self.parameters))
        self.history = []
        made.append(self)

    def step(self, output_gradient, lr):
        before = self.parameters.copy()
        super().step(output_gradient, lr)
        self.history.append((before, self.gradient.copy()))


class Twin:
    """A network of one tanh layer in torch, as it stood at one of its steps."""

    def __init__(self, network, update=-1, parameters=None):
        if parameters is None:
            parameters, self.found = network.history[update]
        named = network.architecture.named(parameters)
        self.w = {name: torch.tensor(part, dtype=float, requires_grad=True) for name, part in named.items()}

    def __call__(self, inputs):
        w, inputs = self.w, torch.as_tensor(inputs, dtype=float)
        outputs = torch.tanh(inputs @ w["layer0.weight"] + w["layer0.bias"]) @ w["layer1.weight"]
        constants = w.get("constants", torch.zeros(0)).expand(*outputs.shape[:-1], -1)
        return torch.cat([outputs + w["layer1.bias"], constants], -1)

    def check(self):
        expected = np.concatenate([part.grad.flatten() for part in self.w.values()])
        assert abs(expected).max() > 1e-3
        np.testing.assert_allclose(self.found, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())


def assemble(settings, actions="discrete"):
    made = []
    settings = settings | {"lr": 0.02, "gamma": GAMMA}
    make = partial(Noise, *ACTIONS[actions])
    return *probes.assemble(settings, make, COPIES, partial(Recording, made=made)), made


def stacked(steps):
    """Transitions as tensors of [time, copy]."""
    names = ["observations", "masks", "actions", "rewards", "next_observations", "terminated", "truncated"]
    return SimpleNamespace(**{n: torch.tensor(np.stack([getattr(s, n) for s in steps])) for n in names})


@pytest.mark.parametrize("actions", ["discrete", "masked"])
@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"double": True},
        {"dueling": True},
        {"loss": "huber"},
        {"n_step": 3},
        {"tau": 0.3},
        {"target_network": False},
        {"replay": False},
        {"prioritized": True},
        {"double": True, "dueling": True, "loss": "huber", "n_step": 4, "prioritized": True, "tau": 0.5},
    ],
    ids=lambda switches: "+".join(switches) or "plain",
)
def test_dqn(switches, actions, monkeypatch):
    settings = probes.DQN | {"train_every": 6, "target_every": 15, "priority_beta": 0.7} | switches
    agent, envs, (online, *target) = assemble(settings, actions)
    lagged, drawn = (target or [online])[0].parameters.copy(), []
    method = "sample" if settings["replay"] else "latest"
    draw = getattr(agent.replay, method)

    def spy(count):
        batch = draw(count)
        weights = agent.replay.weights(batch.slots, 0.7) if settings["prioritized"] else 1.0
        drawn.append((copy.deepcopy(batch), torch.tensor(weights)))
        return batch

    def q(twin, observations):
        out = twin(observations)
        return out[:, :1] + out[:, 1:] - out[:, 1:].mean(1, keepdim=True) if settings["dueling"] else out

    monkeypatch.setattr(agent.replay, method, spy)
    for _ in probes.drive(agent, envs, 30):
        if drawn:
            batch, weights = drawn.pop()
            twin = Twin(online)
            fixed = Twin(online, parameters=lagged) if settings["target_network"] else twin
            rows = torch.arange(len(batch.actions))
            with torch.no_grad():
                chooser = q(twin if settings["double"] else fixed, batch.next_observations)
                if actions == "masked":
                    chooser[~torch.tensor(batch.next_masks)] = -torch.inf
                next_q = q(fixed, batch.next_observations)[rows, chooser.argmax(1)]
                targets = torch.tensor(batch.returns) + torch.tensor(batch.discounts) * next_q
            loss = getattr(torch.nn.functional, f"{settings['loss']}_loss")
            taken = q(twin, batch.observations)[rows, batch.actions[:, 0].astype(int)]
            (weights * loss(taken, targets, reduction="none")).mean().backward()
            twin.check()
        if agent.steps % 15 == 0:
            lagged = lagged + settings["tau"] * (online.parameters - lagged)
    assert len(online.history) == 13


class ActorAndCritic:
    def __init__(self, made, update, settings, actions):
        self.twins = [Twin(network, update) for network in made]
        self.space, self.std = ACTIONS[actions][0], settings["initial_std"]
        self.heads = [2] * 3 if actions == "multi-binary" else None
        if "discrete" in actions or actions == "masked":
            self.heads = np.ravel(self.space.nvec if self.space.shape else self.space.n).tolist()
        self.width = sum(self.heads) if self.heads else 2 * self.space.shape[0]

    def actor(self, observations):
        return self.twins[0](observations)[..., -self.width :]

    def critic(self, observations):
        shared = self.twins[0](observations)[..., : -self.width]
        return self.twins[1](observations) if len(self.twins) > 1 else shared

    def log_p_and_entropy(self, outputs, data):
        if not self.heads:
            means, log_stds = outputs.chunk(2, -1)
            normal = Normal(means, self.std * log_stds.exp())
            return normal.log_prob(data.actions).sum(-1), normal.entropy().sum(-1)
        logits = outputs.masked_fill(~data.masks, -1e9) if data.masks.numel() else outputs
        heads = [Categorical(logits=part) for part in logits.split(self.heads, -1)]
        return (
            sum(head.log_prob(data.actions[..., i]) for i, head in enumerate(heads)),
            sum(head.entropy() for head in heads),
        )

    def check(self, loss):
        loss.backward()
        for twin in self.twins:
            twin.check()


@torch.no_grad()
def lambda_returns(critic, data, trace):
    """G_t = r + gamma ((1 - lambda) V(s') + lambda G_t+1), and r + gamma V(s') where the data stops."""
    next_values, returns = critic(data.next_observations)[..., 0], torch.zeros_like(data.rewards)
    for t in reversed(range(len(returns))):
        for i in range(COPIES):
            later = next_values[t, i]
            if not data.truncated[t, i] and t + 1 < len(returns):
                later = (1 - trace) * later + trace * returns[t + 1, i]
            returns[t, i] = data.rewards[t, i] + (0 if data.terminated[t, i] else GAMMA * later)
    return returns


def standardized(values):
    return (values - values.mean()) / values.std()


ACTOR = {"entropy": 0.1, "initial_std": 0.7, "value_weight": 0.3}


@pytest.mark.parametrize(
    ("credit", "baseline", "actions", "shared"),
    [
        *[
            (credit, baseline, "discrete", False)
            for credit in ("trajectory", "reward-to-go", "discounted")
            for baseline in ("none", "mean", "value")
        ],
        *[("discounted", "value", actions, True) for actions in ACTIONS],
    ],
)
def test_reinforce(credit, baseline, actions, shared):
    settings = probes.REINFORCE | ACTOR | {"credit": credit, "baseline": baseline, "shared_network": shared}
    agent, envs, made = assemble(settings, actions)
    steps, running, whole, checked = [], [[] for _ in range(COPIES)], [], 0
    for t, step in enumerate(probes.drive(agent, envs, 90)):
        steps.append(step)
        for i in range(COPIES):
            running[i].append((t, i))
            if i in step.ended:
                whole.append(running[i])
                running[i] = []
        if len(whole) < settings["episodes"]:
            continue
        data, model = stacked(steps), ActorAndCritic(made, checked, settings, actions)
        credits, gamma = [], GAMMA if credit == "discounted" else 1
        for episode in whole:
            rewards = [data.rewards[at].item() for at in episode]
            starts = [0] * len(episode) if credit == "trajectory" else range(len(episode))
            credits.append([sum(r * gamma**k for k, r in enumerate(rewards[start:])) for start in starts])
        rows = tuple(torch.tensor([at for episode in whole for at in episode]).T)
        returns = torch.tensor([value for episode in credits for value in episode])
        b, loss = 0, 0
        if baseline == "mean":
            b = np.mean([episode[0] for episode in credits]) if credit == "trajectory" else returns.mean()
        elif baseline == "value":
            values = model.critic(data.observations)[rows][:, 0]
            b, loss = values.detach(), 0.3 * (values - returns).square().mean()
        log_p, entropy = model.log_p_and_entropy(model.actor(data.observations), data)
        model.check(loss - ((returns - b) * log_p[rows] + 0.1 * entropy[rows]).sum() / len(whole))
        whole, checked = [], checked + 1
    assert agent.updates == checked > 5


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(
    ("critic", "shared", "trace", "normalize"),
    [("v", False, 0.0, False), ("v", True, 0.8, True), ("q", False, 1.0, False), ("q", True, 0.5, True)],
)
def test_actor_critic(critic, shared, trace, normalize, actions):
    settings = probes.ACTOR_CRITIC | ACTOR | {"critic": critic, "shared_network": shared, "rollout_steps": 7}
    settings |= {"gae_lambda": trace, "normalize_advantages": normalize}
    agent, envs, made = assemble(settings, actions)
    for update in range(3):
        data = stacked(list(probes.drive(agent, envs, 7)))
        model = ActorAndCritic(made, update, settings, actions)
        outputs, estimates = model.actor(data.observations), model.critic(data.observations)
        log_p, entropy = model.log_p_and_entropy(outputs, data)
        returns, values = lambda_returns(model.critic, data, trace), estimates[..., 0]
        advantages = returns - values
        if critic == "q":
            [score] = torch.autograd.grad(log_p.sum(), outputs, retain_graph=True)
            advantages = (estimates[..., 1:] * score).sum(-1)
            values = values + advantages
        advantages = (standardized(advantages) if normalize else advantages).detach()
        model.check((0.3 * (values - returns).square() - advantages * log_p - 0.1 * entropy).mean())


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(("shared", "normalize"), [(False, True), (True, False)])
def test_ppo(shared, normalize, actions):
    settings = probes.PPO | ACTOR | {"shared_network": shared, "normalize_advantages": normalize}
    settings |= {"rollout_steps": 9, "batch_size": 9 * COPIES, "epochs": 4, "clip": 0.1}
    agent, envs, made = assemble(settings, actions)
    data = stacked(list(probes.drive(agent, envs, 9)))
    with torch.no_grad():
        first = ActorAndCritic(made, 0, settings, actions)
        old, _ = first.log_p_and_entropy(first.actor(data.observations), data)
        returns = lambda_returns(first.critic, data, 0.8)
        advantages = returns - first.critic(data.observations)[..., 0]
        advantages = standardized(advantages) if normalize else advantages
    for epoch in range(4):
        model = ActorAndCritic(made, epoch, settings, actions)
        log_p, entropy = model.log_p_and_entropy(model.actor(data.observations), data)
        ratio, values = (log_p - old).exp(), model.critic(data.observations)[..., 0]
        objective = torch.minimum(ratio * advantages, ratio.clamp(0.9, 1.1) * advantages)
        model.check((0.3 * (values - returns).square() - objective - 0.1 * entropy).mean())
    assert 0 < (objective < ratio * advantages).double().mean() < 1


def test_ppo_minibatches_of_an_epoch_add_up_to_the_whole_rollout():
    gradients = []
    for batch_size in (24, 8, 10):
        made = []
        settings = probes.PPO | {
            "lr": 0,
            "epochs": 1,
            "batch_size": batch_size,
            "normalize_advantages": False,
        }
        agent, envs = probes.assemble(settings, Noise, COPIES, partial(Recording, made=made))
        list(probes.drive(agent, envs, 8))
        sizes = [min(batch_size, 24 - start) for start in range(0, 24, batch_size)]
        gradients.append(
            np.hstack([np.average([g for _, g in net.history], axis=0, weights=sizes) for net in made])
        )
    np.testing.assert_allclose(gradients[1:], [gradients[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("critic", ["v", "q"])
@pytest.mark.parametrize("trace", [0.0, 0.7])
def test_critic(critic, trace):
    agent, envs, [network] = assemble(
        probes.CRITIC | {"critic": critic, "gae_lambda": trace, "rollout_steps": 7}
    )
    for _ in range(3):
        data, twin = stacked(list(probes.drive(agent, envs, 7))), Twin(network)
        outputs, returns = twin(data.observations), lambda_returns(twin, data, trace)
        loss = (outputs[..., 0] - returns).square().mean()
        if critic == "q":
            loss += (outputs.gather(-1, 1 + data.actions.long())[..., 0] - returns).square().mean()
        loss.backward()
        twin.check()


@pytest.mark.parametrize("actions", ["masked", "multi-discrete-masked"])
def test_actions_are_sampled_with_the_probabilities_that_the_gradient_assumes(actions):
    agent, envs, _ = assemble(probes.PPO, actions)
    rows, masks = (
        array[:1].repeat(20_000, axis=0) for array in (envs.observations, np.ones_like(envs.masks))
    )
    masks[:, 1] = False
    drawn = agent.choose(rows, masks, np.random.default_rng(0)).astype(int)
    counts = np.concatenate([np.bincount(column) for column in drawn.T])
    assert counts[1] == 0
    np.testing.assert_allclose(counts / len(rows), agent.probabilities(rows, masks)[0], atol=0.015)


def test_box_actions_are_sampled_from_the_normal_that_the_gradient_assumes():
    agent, envs, made = assemble(probes.PPO | ACTOR, "box")
    rows, masks = (array[:1].repeat(20_000, axis=0) for array in (envs.observations, envs.masks))
    drawn = agent.choose(rows, masks, np.random.default_rng(0))
    means, log_stds = Twin(made[0], parameters=made[0].parameters)(rows[0]).detach().chunk(2)
    np.testing.assert_allclose(drawn.mean(0), means, atol=0.03)
    np.testing.assert_allclose(drawn.std(0), 0.7 * log_stds.exp(), rtol=0.03)
