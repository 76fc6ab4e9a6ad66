"""Tiny environments that each isolate one fault, and every agent with its settings spelt out."""

import copy
import json

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from safetensors.numpy import load_file

import rlcli
from rlcli.agents.base import Context
from rlcli.agents.registry import agent_class
from rlcli.config.schema import EnvSettings
from rlcli.engines.compiled.network import CompiledMLP
from rlcli.envs.check import Trial
from rlcli.envs.making import Recipe
from rlcli.envs.stepping import Environments

NEURAL = {
    "gamma": 0.9,
    "lr": {"start": 0.02, "end": 0.001},
    "network": {"hidden": [16], "activation": "tanh", "layer_norm": False},
    "max_grad_norm": None,
    "normalize_observations": False,
    "normalize_rewards": False,
    "clip_rewards": False,
}
NORMALIZED = {"normalize_observations": True, "normalize_rewards": True}
DQN = NEURAL | {
    "name": "dqn", "epsilon": 0.5, "batch_size": 16, "buffer_size": 500, "learning_starts": 16,
    "train_every": 4, "updates": 1, "target_every": 20, "tau": 1.0, "n_step": 1, "double": False,
    "dueling": False, "loss": "mse", "target_network": True, "replay": True, "prioritized": False,
}  # fmt: skip
ACTOR = NEURAL | {"entropy": 0.0, "initial_std": 1.0, "shared_network": False, "value_weight": 0.5}
REINFORCE = ACTOR | {"name": "reinforce", "episodes": 4, "credit": "discounted", "baseline": "value"}
ACTOR_CRITIC = ACTOR | {
    "name": "actor-critic", "rollout_steps": 4, "gae_lambda": 0.8, "critic": "v",
    "normalize_advantages": False,
}  # fmt: skip
PPO = ACTOR | {
    "name": "ppo", "rollout_steps": 8, "gae_lambda": 0.8, "epochs": 2, "batch_size": 16, "clip": 0.2,
    "normalize_advantages": True,
}  # fmt: skip
CRITIC = NEURAL | {"name": "critic", "policy": "random", "rollout_steps": 4, "gae_lambda": 0.8, "critic": "v"}
LINEAR = {
    "name": "linear-vfa", "gamma": 0.9, "features": "auto", "lr": {"start": 0.3, "end": 0.01},
    "scale_lr": True, "epsilon": 0.5, "trace_lambda": 0.5, "traces": "true-online", "replay": False,
    "batch_size": 4, "buffer_size": 500, "solve_every": 100, "iterations": 10, "ridge": 1e-4,
}  # fmt: skip

AGENTS = {
    "dqn": DQN,
    "dqn-everything": DQN | NORMALIZED | {"n_step": 3, "double": True, "dueling": True, "prioritized": True},
    "dqn-no-replay": DQN | {"replay": False, "n_step": 3},
    "reinforce": REINFORCE | NORMALIZED,
    "actor-critic": ACTOR_CRITIC,
    "actor-critic-q": ACTOR_CRITIC | NORMALIZED | {"critic": "q", "shared_network": True},
    "ppo": PPO | NORMALIZED,
    "critic": CRITIC | NORMALIZED | {"critic": "q"},
    "q-learning": LINEAR | {"method": "q-learning"},
    "sarsa": LINEAR | {"method": "sarsa", "shape": "state-action", "traces": "replacing"},
    "expected-sarsa": LINEAR | {"method": "expected-sarsa", "traces": "accumulating"},
    "monte-carlo": LINEAR | {"method": "monte-carlo"},
    "linear-replay": LINEAR | {"method": "q-learning", "replay": True},
    "lspi": LINEAR | {"method": "lspi"},
    "td": LINEAR | {"method": "td", "policy": "random"},
    "lstd": LINEAR | {"method": "lstd", "policy": "random"},
}
CONTROL = [name for name, agent in AGENTS.items() if "policy" not in agent]
ONE_OF_EACH = ["dqn", "reinforce", "actor-critic", "ppo", "critic", "q-learning"]


def config(agent, steps, copies=1, env=None, **top):
    return {
        "env": {"num_envs": copies} | (env or {}),
        "agent": AGENTS[agent] if isinstance(agent, str) else agent,
        "steps": steps,
        "seed": 0,
        "engine": "compiled",
        "device": "cpu",
        "eval": {"every": None, "episodes": 1, "max_steps": 50},
        "log": {"every": steps},
    } | top


def train(agent, make, steps, copies=1, env=None, callback=None, **top):
    """`make` is a factory or an id."""
    if isinstance(make, str):
        make, env = None, (env or {}) | {"id": make}
    return rlcli.train(config(agent, steps, copies, env, **top), env=make, callback=callback)


def learned(*arguments, **keywords):
    return rlcli.load(train(*arguments, **keywords))


def weights(result):
    """Every array in a run's final checkpoint."""
    arrays = load_file(result.checkpoint)
    assert any(array.any() for name, array in arrays.items() if "weight" in name)
    return {name: (array + 0).tobytes() for name, array in arrays.items()}  # + 0 makes -0.0 equal 0.0


def metrics(result):
    return [json.loads(line) for line in (result.run / "metrics.jsonl").read_text().splitlines()]


def assemble(settings, make, copies=1, make_network=CompiledMLP):
    """An agent and its environments, with no run around them."""
    found, kind = Trial(make()).spaces, agent_class(settings["name"])
    context = Context(
        spaces=found,
        num_envs=copies,
        seed=0,
        device="cpu",
        training=True,
        make_network=make_network,
        sample_observations=lambda: np.zeros((1, found.observations.width), np.float32),
    )
    envs = Environments([make() for _ in range(copies)], found, np.random.default_rng(0))
    envs.reset()
    return kind(kind.Settings.model_validate(settings), context), envs


def drive(agent, envs, steps):
    """The training loop. It yields a copy of each transition once the agent has observed it."""
    for _ in range(steps):
        actions = agent.act(envs.observations, envs.masks)
        agent.steps += len(actions)
        step = envs.step(actions)
        kept = copy.deepcopy(step)
        agent.observe(step)
        envs.reset_ended()
        yield kept


class Corridor(gym.Env):
    """The state counts the steps. Each pays its entry of `rewards`, and the last one terminates."""

    def __init__(self, rewards=(0, 0, 1), actions=2):
        self.rewards = rewards
        self.observation_space = spaces.Discrete(len(rewards) + 1)
        self.action_space = spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return self.count, self.rewards[self.count - 1], self.count == len(self.rewards), False, {}


class OneState(gym.Env):
    """Reward 1 at every step. The episode terminates after `lasts` steps, if given."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, lasts=None, reward=1.0):
        self.lasts, self.reward = lasts, reward

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, self.reward, self.count == self.lasts, False, {}


class Matching(gym.Env):
    """One step, which pays 1 for the action that matches the state. The spaces start where they are told."""

    def __init__(self, first_state=0, first_action=0):
        self.observation_space = spaces.Discrete(3, start=first_state)
        self.action_space = spaces.Discrete(3, start=first_action)
        self.first_state, self.first_action = first_state, first_action

    def reset(self, *, seed=None, options=None):
        self.state = seed % 3
        return self.first_state + self.state, {}

    def step(self, action):
        return self.first_state, float(action - self.first_action == self.state), True, False, {}


class Noise(gym.Env):
    """Random observations, rewards, masks, terminations and truncations, in any spaces."""

    def __init__(self, actions=None, masked=False, observations=None):
        self.observation_space = copy.deepcopy(observations or spaces.Box(-1, 1, (3,)))
        self.action_space = spaces.Discrete(3) if actions is None else actions
        self.masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), self.info()

    def info(self):
        if not self.masked:
            return {}
        sizes = np.ravel(
            getattr(self.action_space, "nvec", None) if self.action_space.shape else self.action_space.n
        )
        self.mask = [self.np_random.permutation(n) <= self.np_random.integers(n) for n in sizes]
        return {"action_mask": tuple(self.mask) if self.action_space.shape else self.mask[0].astype(np.int8)}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.masked or all(mask[a] for mask, a in zip(self.mask, np.ravel(action), strict=True))
        reward, end = 2 * self.np_random.normal(), self.np_random.random()
        return self.observation_space.sample(), reward, end < 0.12, end > 0.88, self.info()


def made(env_id, **settings):
    return Recipe(EnvSettings(id=env_id, **settings), None, 0).make()
