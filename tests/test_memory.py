"""`agent.memory`: its gradient through time, where its state starts and stops, and all that surrounds it."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import probes
import pytest
import torch
import yaml
from fixtures import tiny
from gymnasium import spaces
from probes import AGENTS, Noise, OneState, learned, train, weights
from torch.distributions import Categorical

import rlcli
from rlcli.analysis.findings import Findings
from rlcli.config.schema import NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.backend import Backend
from rlcli.experience import sequences
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.wrappers import HideObservation

REMEMBERING = {name: AGENTS[name] | {"memory": 8} for name in ("ppo", "actor-critic", "reinforce")}
every_agent = pytest.mark.parametrize("name", REMEMBERING)
COPIES, GAMMA = 3, 0.9
NETWORK = f"{Path(__file__).parent.parent / 'examples' / 'residual.py'}:Residual"
SCREEN = spaces.Dict(
    board=spaces.Box(-3, 9, (5, 5, 2)),
    picture=spaces.Box(0, 255, (3, 36, 36), np.uint8),
    x=spaces.Discrete(3),
)
HIDDEN_VELOCITIES = {"name": "rlcli.wrappers:HideObservation", "kwargs": {"indices": [1, 3]}}
HYBRID = spaces.Dict(gear=spaces.Discrete(3), power=spaces.Box(-1, 2, (2,)))


class Cue(gym.Env):
    """The first observation says which action pays, `delay` steps later."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        ended = self.time > self.delay
        return 2 + (self.time == self.delay), float(ended and action == self.cue), ended, False, {}


class Pictured(gym.ObservationWrapper):
    observation_space = spaces.Box(0, 1, (4, 4, 2), bool)

    def observation(self, observation):
        return np.broadcast_to(np.arange(4)[:, None, None] == observation, (4, 4, 2))


def by_default(agent, make, steps, **top):
    settings = {"agent": agent, "steps": steps, "threads": 1, "eval": {"every": None, "episodes": 100}}
    return rlcli.train(settings | top, env=make)


def test_a_cue_is_recalled_after_20_steps_and_only_with_memory():
    assert by_default({"name": "ppo", "memory": 32}, Cue, 30_000).mean_return == 1
    assert 0.35 < by_default({"name": "ppo"}, Cue, 30_000).mean_return < 0.65


@pytest.mark.parametrize("name", ["actor-critic", "reinforce"])
def test_the_other_agents_recall_one_too(name):
    assert by_default({"name": name, "memory": 16}, partial(Cue, 3), 8000).mean_return == 1


def test_a_cue_in_an_image_is_recalled():
    agent = {"name": "ppo", "memory": 16, "epochs": 4, "lr": 3e-3, "network": {"hidden": [16]}}
    top = {"env": {"num_envs": 16}, "device": "cpu"}
    assert by_default(agent, lambda: Pictured(Cue(3)), 4000, **top).mean_return == 1


# Gradients


class Twin:
    """A network with one hidden layer, in float64 under autograd, from the equations in the manual."""

    def __init__(self, network):
        self.network, named = network, network.architecture.named(network.parameters)
        self.w = {name: torch.tensor(part, dtype=float, requires_grad=True) for name, part in named.items()}

    def step(self, observation, h):
        w, x = self.w, torch.tensor(observation, dtype=float)
        x_r, x_z, x_n = (x @ w["encoder.layer0.weight"] + w["encoder.layer0.bias"]).chunk(3, -1)
        u_r, u_z, u_n = (h @ w["memory.weight"] + w["memory.bias"]).chunk(3, -1)
        r, z = torch.sigmoid(x_r + u_r), torch.sigmoid(x_z + u_z)
        h = (1 - z) * torch.tanh(x_n + r * u_n) + z * h
        hidden = torch.tanh(torch.cat([h, x], -1) @ w["layer0.weight"] + w["layer0.bias"])
        return hidden @ w["layer1.weight"] + w["layer1.bias"], h

    def unrolled(self, steps, since=0):
        """The outputs at each step and at its next observation. No gradient flows back past `since`."""
        h, outputs, beyond = torch.zeros(COPIES, 8, dtype=float), [], []
        for time, step in enumerate(steps):
            output, h = self.step(step.observations, h.detach() if time == since else h)
            outputs.append(output)
            beyond.append(self.step(step.next_observations, h)[0].detach())
            h = h * torch.tensor(~(step.terminated | step.truncated))[:, None]
        return torch.stack(outputs[since:]), torch.stack(beyond[since:])

    def check(self):
        expected = np.concatenate([part.grad.flatten() for part in self.w.values()])
        assert self.w["memory.weight"].grad.abs().max() > 1e-4
        np.testing.assert_allclose(self.network.gradient, expected, atol=1e-5 * abs(expected).max())


def unchanging(name, **settings):
    """An agent whose weights are far from zero and stay as they are, so its states can be worked out."""
    settings = REMEMBERING[name] | probes.ACTOR | {"lr": 0, "entropy": 0.1} | settings
    make_network = Backend("compiled", "cpu", 1, "").make_network
    agent, envs = probes.assemble(settings, partial(Noise, masked=True), COPIES, make_network)
    for seed, network in enumerate(agent.recurrence.networks):
        network.parameters[:] = np.random.default_rng(seed).normal(0, 0.4, len(network.parameters))
    return agent, envs


def column(steps, name):
    return torch.tensor(np.stack([getattr(step, name) for step in steps]))


def policy_terms(logits, steps):
    policy = Categorical(logits=logits.masked_fill(~column(steps, "masks"), -1e9))
    return policy.log_prob(column(steps, "actions")[..., 0]), policy.entropy()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("name", ["ppo", "actor-critic"])
def test_the_gradient_through_time_and_the_bootstraps_are_autograds(name, shared):
    """Over terminations, time limits and the ends of rollouts."""
    one_batch = {"epochs": 1, "batch_size": 100} if name == "ppo" else {}
    agent, envs = unchanging(
        name, rollout_steps=9, shared_network=shared, normalize_advantages=False, **one_batch
    )
    history = []
    for since in (0, 9, 18):
        history += (steps := list(probes.drive(agent, envs, 9)))
        twins = [Twin(network) for network in agent.recurrence.networks]
        (actor, _), (critic, beyond) = (twin.unrolled(history, since) for twin in (twins[0], twins[-1]))
        values, advantages, later = critic[..., 0], [], 0
        for step, value, next_value in reversed(
            list(zip(steps, values.detach(), beyond[..., 0], strict=True))
        ):
            goes_on, same_episode = map(torch.tensor, (~step.terminated, ~(step.terminated | step.truncated)))
            delta = torch.tensor(step.rewards) + GAMMA * goes_on * next_value - value
            advantages.insert(0, later := delta + GAMMA * 0.8 * same_episode.double() * later)
        advantage, (log_p, entropy) = torch.stack(advantages), policy_terms(actor[..., -3:], steps)
        error = values - values.detach() - advantage
        (0.5 * error.square() - advantage * log_p - 0.1 * entropy).mean().backward()
        for twin in twins:
            twin.check()
    assert column(history, "terminated").any() and column(history, "truncated").any()


def test_reinforces_gradient_reaches_back_to_the_start_of_each_episode():
    agent, envs = unchanging("reinforce", baseline="none", credit="trajectory")
    history, running, whole = [], [[] for _ in range(COPIES)], []
    for time, step in enumerate(probes.drive(agent, envs, 40)):
        history.append(step)
        for i, episode in enumerate(running):
            episode.append((time, i))
        for i in step.ended:
            whole.append(tuple(torch.tensor(running[i]).T))
            running[i] = []
        if len(whole) >= agent.settings.episodes:
            twin, rewards = Twin(agent.actor), column(history, "rewards")
            log_p, entropy = policy_terms(twin.unrolled(history)[0], history)
            gains = [(rewards[at].sum() * log_p[at] + 0.1 * entropy[at]).sum() for at in whole]
            (-sum(gains) / len(whole)).backward()
            twin.check()
            whole = []
    assert agent.updates > 3


@pytest.mark.parametrize(("memory", "together"), [(8, 1), (7, 3), (64, 24)])
def test_the_engines_start_alike_and_step_alike(memory, together):
    settings = NetworkSettings(hidden=[16, 8], activation="relu", layer_norm=True)
    shape = Architecture(settings, 5, 3, (), 2, 1.0, 0.5, memory, 2 * memory)
    pair = [
        Backend(e, "cpu", 1, "").make_network(shape, np.random.default_rng(0)) for e in ("compiled", "torch")
    ]
    ours, theirs = (network.weights.state()["named"] for network in pair)
    assert list(ours) == list(theirs) and all(np.array_equal(ours[name], theirs[name]) for name in ours)
    rng = np.random.default_rng(1)
    for count in (96, 1, 200):
        rows = rng.normal(size=(count, 6 + 2 * memory)).astype("f4")
        rows[:, -1] = together * (rng.random(count) < 0.9)
        for one, other in zip(*(network.advance(rows) for network in pair), strict=True):
            np.testing.assert_allclose(one, other, atol=1e-4)
        slopes = rng.normal(0, 1e-4, (count, 5))
        for network in pair:
            network.forward(rows)
            network.predict(rows[::-1] * np.arange(len(rows.T) - 1, -1, -1).astype(bool))
            network.step(slopes, 0.0)
        np.testing.assert_allclose(
            pair[0].gradient, pair[1].gradient, atol=1e-4 * abs(pair[0].gradient).max()
        )


def test_a_shuffle_takes_each_step_once_and_links_it_only_to_the_step_before():
    rng = np.random.default_rng(0)
    continues = rng.random((50, 4)) < 0.9
    continues[0] = False
    ever_linked = np.zeros(200, bool)
    for _ in range(20):
        order = sequences.shuffled(continues, 6, 40, rng)
        links, places = sequences.links(order, continues), np.arange(200)
        linked = (links > 0) & (links <= places % 40)
        assert sorted(order) == list(places)
        assert (order[places - links] == order - 4)[links > 0].all()
        assert linked.sum() > 0.7 * continues.sum()
        ever_linked[order[linked]] = True
    assert (ever_linked == continues.ravel()).all()


def test_shuffled_sequences_give_the_probabilities_that_the_actions_were_drawn_with():
    agent, envs = unchanging("ppo", rollout_steps=20, batch_size=30, sequence_steps=4)
    for _ in range(3):
        list(probes.drive(agent, envs, 20))
        assert abs(agent.metrics["approx_kl"]) < 1e-6
    assert agent.updates == 12


# The state


@pytest.mark.parametrize("name", ["ppo", "actor-critic"])
def test_a_time_limit_is_no_end(name):
    policy = learned(REMEMBERING[name], OneState, 8000, 4, {"max_episode_steps": 5})
    assert policy.value(0) == pytest.approx(10, rel=0.05)


@every_agent
def test_the_critic_counts_steps_that_look_alike_and_never_past_a_termination(name):
    policy = learned(REMEMBERING[name], partial(OneState, lasts=3), 4000, 4)
    for _ in range(2):
        policy.reset()
        values = [(policy.value(0), policy.value(0), policy.act(0))[1] for _ in range(3)]
        np.testing.assert_allclose(values, [2.71, 1.9, 1], atol=0.05)


@every_agent
def test_evaluating_logging_and_saving_more_often_change_nothing(name):
    often = {"eval": {"every": 30, "episodes": 2}, "log": {"every": 7}, "checkpoint": {"every": 90}}
    one, other = (train(REMEMBERING[name], partial(Noise, masked=True), 200, 2, **top) for top in ({}, often))
    assert weights(one) == weights(other)


@every_agent
def test_an_abandoned_episode_is_bootstrapped_from_its_own_state_and_then_forgotten(name):
    agent, envs = unchanging(name, **({"episodes": 99} if name == "reinforce" else {"rollout_steps": 99}))
    steps = list(probes.drive(agent, envs, 5))
    rollout, before = agent.rollout, agent.rollout.states.copy()
    lost, *others = sorted(range(COPIES), key=lambda copy: copy in steps[-1].ended)
    agent.abandon_episodes([lost], envs.observations)
    assert before[lost].all() and (rollout.last_inputs[4, lost, 3:-1] == before[lost]).all()
    assert not rollout.states[lost].any() and (rollout.states[others] == before[others]).all()


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@every_agent
def test_resuming_in_mid_episode_is_exact(name, engine):
    env = {"id": "Taxi-v4" if name == "ppo" else "CartPole-v1", "num_envs": 2, "max_episode_steps": 23}
    config = tiny.config(name, env, {"memory": 4}, engine=engine)
    stopped = tiny.train("stopped", config, stop_at=100)
    [state] = stopped.run.glob("resume/step-*100*")
    assert np.any(checkpoints.load(state).state["learning"]["rollout"]["states"])
    assert tiny.outcome(rlcli.resume(stopped)) == tiny.outcome(tiny.train("unbroken", config))


def test_an_early_checkpoint_repeats_its_logged_score():
    often = {"eval": {"every": 400, "episodes": 3}, "checkpoint": {"every": 400}}
    result = train(REMEMBERING["ppo"], "CartPole-v1", 800, seed=5, **often)
    [early] = result.run.glob("checkpoints/*400.safetensors")
    logged = probes.metrics(result)[0]["eval/mean_reward"]
    assert rlcli.evaluate(early, episodes=3, seed=5).mean_return == logged


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_weights_that_overflow_stop_the_run(engine):
    agent = REMEMBERING["ppo"] | {"lr": 1e30, "network": {"hidden": [8], "activation": "relu"}}
    with pytest.raises(rlcli.JobError, match=r"step \d+: .*NaN or infinite.*agent\.lr"):
        train(agent, Noise, 500, engine=engine)


# A loaded policy


@pytest.fixture(scope="module")
def recaller(tmp_path_factory):
    """A run that has learned to recall a cue after 3 steps."""
    agent = {"name": "ppo", "memory": 8, "lr": 0.01, "epochs": 4}
    config = {"agent": agent, "steps": 4000, "threads": 1, "eval": {"every": None}}
    return rlcli.train(config, env=partial(Cue, 3), out=tmp_path_factory.mktemp("recaller") / "run")


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_asking_does_not_advance_the_state(recaller, engine):
    policy = rlcli.load(recaller, engine=engine)
    for cue in (0, 1, 0):
        policy.reset()
        for observation in (cue, 2, 2):
            policy.act(observation)
            policy.value(1 - cue), policy.probabilities(1 - cue)
        assert policy.probabilities(3)[cue] > 0.9 and policy.value(3) > 0.8 and policy.act(3) == cue


def test_each_row_of_a_batch_has_a_state_of_its_own(recaller):
    policy = rlcli.load(recaller)
    for rows in ([1, 2], [False, True, True]):
        policy.reset()
        policy.act_batch([1, 1, 0])
        policy.reset(rows)
        policy.act_batch([2, 0, 1])
        policy.reset([])
        policy.act_batch([2, 2, 2])
        assert policy.act_batch([3, 2, 2])[0] == 1
        assert policy.act_batch([0, 3, 3])[1:].tolist() == [0, 1]
    with pytest.raises(rlcli.InputError, match=r"remembers 3 episodes.*reset\(\)"):
        policy.act_batch([0, 1])
    with pytest.raises(rlcli.InputError, match="indices below 3"):
        policy.reset([3])


def test_a_warm_start_brings_the_memory_with_it(recaller):
    config = {"agent": "ppo", "steps": 200, "threads": 1}
    started = rlcli.train(config, env=partial(Cue, 3), start_from=recaller.run)
    assert started.mean_return == 1 and rlcli.load(started).config.agent.memory == 8
    with pytest.raises(rlcli.InputError, match=r"agent\.memory is 16, but the starting policy has 8"):
        rlcli.train(config, ["agent.memory=16"], env=partial(Cue, 3), start_from=recaller.run)


def test_what_needs_a_function_of_one_observation_says_why_there_is_none(recaller):
    with pytest.raises(rlcli.InputError, match=r"has memory.*episode so far"):
        rlcli.plot(recaller, "map.png", only="map")
    drawn = rlcli.plot(recaller, "curves.png")
    assert drawn.curves and not drawn.map and "has memory" in drawn.notes[0]
    for name in ("critic", "td"):
        with pytest.raises(rlcli.InputError, match=r"agent\.policy has memory"):
            train(AGENTS[name] | {"policy": str(recaller.run)}, partial(Cue, 3), 100)


# ONNX


@pytest.mark.parametrize(
    ("agent", "make", "actions"),
    [
        (REMEMBERING["actor-critic"] | {"critic": "q"}, partial(Noise, masked=True), "greedy"),
        (REMEMBERING["reinforce"] | {"baseline": "mean"}, partial(Noise, HYBRID), "sampled"),
        (REMEMBERING["ppo"] | {"shared_network": True}, partial(Noise, observations=SCREEN), "greedy"),
        (REMEMBERING["ppo"] | {"network": NETWORK}, Noise, "greedy"),
    ],
    ids=["masks", "hybrid", "images", "own-network"],
)
def test_the_exported_graph_takes_and_returns_the_state(agent, make, actions):
    pytest.importorskip("onnxruntime")
    exported = rlcli.export(train(agent, make, 60, 2, engine="auto"), actions=actions, trust=True)
    width = 16 if agent["name"] != "reinforce" and not agent["shared_network"] else 8
    assert exported.inputs["state"] == exported.outputs["next_state"] == f"float32 [batch, {width}]"


def test_the_exported_graph_recalls_the_cue(recaller):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(rlcli.export(recaller, "policy.onnx").file)
    state = np.zeros((2, 16), np.float32)
    for observations in ([1, 0], [2, 2], [2, 2], [3, 3]):
        feeds = {"observation": np.array(observations), "state": state}
        actions, state = session.run(["action", "next_state"], feeds)
    assert actions.tolist() == [1, 0]


def test_a_graph_that_forgets_is_not_written(recaller, monkeypatch):
    pytest.importorskip("onnxruntime")
    exporting = pytest.importorskip("rlcli.exporting.memory")
    monkeypatch.setattr(exporting, "side_by_side", lambda states: states[0].op("Concat", states[0], axis=1))
    with pytest.raises(rlcli.JobError, match="differs from the policy's"):
        rlcli.export(recaller, "policy.onnx")


# Settings, presets and advice


@pytest.mark.parametrize("name", ["dqn", "linear-vfa", "critic"])
def test_an_agent_without_memory_names_those_that_have_it(name):
    with pytest.raises(rlcli.InputError, match=r"no memory\. ppo, actor-critic and reinforce have"):
        rlcli.train({"env": "CartPole-v1", "agent": {"name": name, "memory": 64}})


def test_a_run_whose_config_lacks_the_keys_pools_with_one_that_has_them_null():
    runs = [tiny.train(f"runs/{seed}", tiny.config("ppo", seed=seed)).run for seed in range(2)]
    stored = RunFolder(runs[0]).config_file
    config = yaml.safe_load(stored.read_text())
    del config["agent"]["memory"], config["agent"]["sequence_steps"]
    stored.write_text(yaml.dump(config))
    runs.append(tiny.train("runs/memory", tiny.config("ppo", agent={"memory": 4})).run)
    assert sorted(len(group.runs) for group in Findings.of(runs).groups) == [1, 2]
    assert rlcli.resume(runs[0], steps=300).status == "finished"


def test_a_sweep_over_memory_gives_each_seed_what_it_would_get_alone():
    config = tiny.config("ppo", {"id": "CartPole-v1", "wrappers": [HIDDEN_VELOCITIES]})
    rlcli.sweep(config, {"agent.memory": [None, 4]}, seeds=1, jobs=1, out="sweep")
    alone = [tiny.outcome(rlcli.train(config, {"agent.memory": width}))[2] for width in (None, 4)]
    found = [tiny.rows(file.parent) for file in Path("sweep").rglob("metrics.jsonl")]
    assert alone[0] != alone[1] and found in (alone, alone[::-1])


def hidden_velocities():
    return HideObservation(gym.make("CartPole-v1"), [1, 3])


@pytest.mark.parametrize(
    ("agent", "make", "advice"),
    [
        ({"name": "actor-critic"}, hidden_velocities, "Try agent.memory=64"),
        ({"name": "linear-vfa"}, hidden_velocities, "Try agent=ppo with agent.memory=64"),
        ({"name": "actor-critic", "memory": 4}, hidden_velocities, None),
        ({"name": "actor-critic"}, partial(gym.make, "CartPole-v1"), None),
        ({"name": "actor-critic"}, partial(gym.make, "Pendulum-v1", max_episode_steps=60), None),
    ],
)
def test_the_diagnosis_suggests_memory_only_where_something_is_hidden(agent, make, advice):
    result = by_default(agent | {"lr": 0}, make, 10_000, eval={"every": None, "episodes": 10})
    said = " ".join(result.diagnosis)
    assert advice in said if advice else said and "memory" not in said


@pytest.mark.parametrize(
    ("env", "indices", "said"),
    [
        ("CartPole-v1", [4], "0 to 3"),
        ("CartPole-v1", [0, 1, 2, 3], "not all"),
        ("Taxi-v4", [0], "needs a Box"),
    ],
)
def test_only_some_numbers_of_a_flat_box_can_be_hidden(env, indices, said):
    wrapper = HIDDEN_VELOCITIES | {"kwargs": {"indices": indices}}
    with pytest.raises(rlcli.InputError, match=said):
        rlcli.train(tiny.config("ppo", {"id": env, "wrappers": [wrapper]}))
