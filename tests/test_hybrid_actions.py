"""Tuple and Dict actions: choices and amounts together."""

import csv
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import probes
import pytest
from fixtures.cases import Pick
from fixtures.many import final
from gymnasium import spaces

import rlcli
from rlcli.agents.base import Agent
from rlcli.envs.describe import describe
from rlcli.spaces import Actions


class Hybrid(Pick):
    """A choice and an amount. The best earns 10."""

    action_space = spaces.Dict(choice=spaces.Discrete(2), amount=spaces.Box(0, 50, (1,), np.float32))

    def reward(self, action):
        return float(action["choice"] == self.cue) - abs(float(action["amount"][0]) - 10 - 30 * self.cue) / 50


class Reordered(Hybrid):
    action_space = spaces.Dict(amount=Hybrid.action_space["amount"], choice=Hybrid.action_space["choice"])


NESTED = spaces.Dict(
    tool=spaces.Discrete(3, start=-1),
    push=spaces.Box(np.float32([-2, 100]), np.float32([3, 101])),
    arm=spaces.Tuple([spaces.Box(0, 1e-3, (), np.float64), spaces.Box(5, 8, (1, 1), np.int16)]),
    lamp=spaces.Tuple([spaces.MultiBinary(1)]),
)
SHAPED_MASK = spaces.Dict(tool=spaces.MultiBinary(3), arm=spaces.Tuple([spaces.Box(0, 1, (4,))]))


class Workshop(gym.Env):
    """It refuses an action outside its space or its mask, which it gives in this `way` and `form`."""

    action_space = NESTED

    def __init__(self, way="info", form="shaped"):
        self.way, self.form, self.observation_space = way, form, spaces.Box(0, 1, (2,))
        if way == "observation":
            mask = SHAPED_MASK if form == "shaped" else spaces.MultiBinary(9)
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=mask)
        if way == "method":
            self.action_masks = self.mask

    def mask(self):
        if self.form == "flat":
            return np.concatenate([self.tools, self.reaches, [1, 1]]).astype(np.int8)
        return {"tool": self.tools.astype(np.int8), "arm": (self.reaches.astype(np.float32),)}

    def look(self):
        self.tools, self.reaches = self.np_random.permutation(3) > 0, self.np_random.permutation(4) > 1
        seen = self.np_random.random(2, np.float32)
        if self.way == "observation":
            return {"seen": seen, "action_mask": self.mask()}, {}
        return seen, {"action_mask": self.mask()} if self.way == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look()

    def allows(self, action):
        return (
            action in NESTED and self.tools[action["tool"] + 1] and self.reaches[action["arm"][1].item() - 5]
        )

    def step(self, action):
        assert self.allows(action) and list(action) == list(NESTED), action
        self.t += 1
        seen, info = self.look()
        return seen, action["tool"] + float(action["push"][0]), self.t == 7, False, info


PPO = {"name": "ppo", "rollout_steps": 32, "epochs": 2}


def train(env=Workshop, agent=PPO, steps=100, out=None, **more):
    env = {"id": f"{__file__}:{env.__name__}", "kwargs": more.pop("kwargs", {}), **more.pop("copies", {})}
    config = {"env": env, "agent": agent, "steps": steps, "threads": 1, "eval": {"episodes": 2}}
    return rlcli.train(config | more, out=out)


def part_of(action, name):
    for key in name.split(".")[1:]:
        action = action[int(key) if key.isdigit() else key]
    return action


@pytest.mark.parametrize(
    ("agent", "least"),
    [("ppo", 9.3), ("reinforce", 7.5), ("actor-critic", 7.5), ({"name": "actor-critic", "critic": "q"}, 7.5)],
)
def test_a_choice_and_an_amount_are_learned(agent, least):
    """The right choice with any one amount earns 7."""
    result = train(Hybrid, agent, 20_000, eval={"episodes": 10})
    assert result.mean_return > least and result.random_return < 4


def test_the_order_of_keys_changes_nothing():
    one, other = (rlcli.load(train(env)).agent.actor.parameters for env in (Hybrid, Reordered))
    assert np.array_equal(one, other)
    run = train(Hybrid)
    assert rlcli.evaluate(run, env=Reordered).mean_return == rlcli.evaluate(run).mean_return


@pytest.mark.parametrize("form", ["shaped", "flat"])
@pytest.mark.parametrize("way", ["info", "method", "observation"])
def test_masks_hold_in_training_in_the_loaded_policy_and_in_onnx(way, form):
    onnxruntime = pytest.importorskip("onnxruntime")
    run, env = train(kwargs={"way": way, "form": form}), Workshop(way, form)
    policy, session = rlcli.load(run), onnxruntime.InferenceSession(rlcli.export(run, actions="greedy").file)
    names = ["action.tool", "action.push", "action.arm.0", "action.arm.1", "action.lamp.0"]
    for seed in range(10):
        seen, _ = env.reset(seed=seed)
        action = policy.act(seen, None if way == "observation" else env.mask(), greedy=True)
        assert env.allows(action)
        given = {"observation": seen, "action_mask": np.int8([*env.tools, *env.reaches, 1, 1])}
        feeds = {one.name: part_of(given, f".{one.name}")[None] for one in session.get_inputs()}
        for name, found in zip(names, session.run(names, feeds), strict=True):
            np.testing.assert_allclose(found, np.array([part_of(action, name)]), rtol=1e-4, strict=True)


def test_a_sampled_model_draws_every_part():
    onnxruntime = pytest.importorskip("onnxruntime")
    result = rlcli.export(train(agent=PPO | {"initial_std": 0.1}), actions="sampled")
    feeds = {"observation": np.zeros((500, 2), "f4"), "action_mask": np.int8([[1, 0, 1, *[1] * 6]] * 500)}
    tools, pushes = onnxruntime.InferenceSession(result.file).run(["action.tool", "action.push"], feeds)
    assert result.actions == "sampled" and set(tools) == {-1, 1}
    assert pushes.std(axis=0) == pytest.approx([0.25, 0.05], rel=0.25)


def test_a_batch_of_actions_is_as_a_vector_environment_takes_it():
    policy, env = rlcli.load(train()), Workshop()
    seen, masks = zip(*[(env.reset(seed=seed)[0], env.mask()) for seed in range(4)], strict=True)
    batch, space = (
        policy.act_batch(np.array(seen), masks, greedy=True),
        gym.vector.utils.batch_space(NESTED, 4),
    )
    assert batch in space
    for *case, action in zip(seen, masks, gym.vector.utils.iterate(space, batch), strict=True):
        alone = policy.act(*case, greedy=True)
        np.testing.assert_allclose(spaces.flatten(NESTED, action), spaces.flatten(NESTED, alone), rtol=1e-5)
    assert policy.probabilities(seen[0], masks[0]).sum() == pytest.approx(3)
    with pytest.raises(rlcli.InputError, match="allows no action"):
        policy.act(seen[0], {"tool": [0, 0, 0]})


PAIR = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([1, 2])])


@pytest.mark.parametrize(
    "mask",
    [
        ([0, 1], None, ([1], [1, 0])),
        [np.array([0, 1]), np.array([1, 1, 0])],
        {0: [0, 1], 2: [1, 1, 0]},
        (0, 1, 1, 1, 0),
        np.array([False, True, True, True, False]),
    ],
)
def test_the_forms_of_a_mask(mask):
    assert Actions(describe(PAIR, "action")).encode_mask(mask).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"tol": [1, 1, 1]}, "has the key 'tol', but the action's parts are"),
        ({"arm": (None, [1, 1])}, r"action_mask\['arm'\]\[1\] has 2 entries, but there are 4 choices"),
        ({"arm": (None, None, None)}, "has 3 parts, but the action has 2"),
        (np.ones(8), "has 8 entries, but there are 9 choices"),
    ],
)
def test_a_mask_that_does_not_fit_is_explained(mask, message):
    with pytest.raises(rlcli.InputError, match=message):
        Actions(describe(NESTED, "action")).encode_mask(mask)


class Backwards(Workshop):
    action_space = spaces.Dict(list(NESTED.items())[::-1])

    def step(self, action):
        return super().step({key: action[key] for key in NESTED})


def test_a_masked_policy_refuses_keys_in_another_order():
    with pytest.raises(rlcli.InputError, match="another order"):
        rlcli.evaluate(train(), env=Backwards)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Tuple([spaces.Discrete(2, start=4)]),
        spaces.Tuple([spaces.Box(3, 4, (2,))]),
        spaces.Dict(a=spaces.Box(-1, 0, ()), b=spaces.Dict(c=spaces.Box(0, np.inf, (2, 2)))),
    ],
)
def test_parts_of_one_kind(space):
    class Strict(Pick):
        action_space = space

        def reward(self, action):
            assert action in space and type(action) is type(space.sample())
            return 1.0

    pytest.importorskip("onnxruntime")
    run = rlcli.train({"agent": PPO, "steps": 64, "threads": 1, "eval": {"episodes": 1}}, env=Strict)
    assert "action" not in rlcli.export(run).outputs


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_resuming_in_the_middle_of_an_episode_is_exact(engine):
    if engine == "torch":
        pytest.importorskip("torch")
    settings = {"agent": PPO | {"lr": 0.01}, "engine": engine, "copies": {"num_envs": 2}}
    whole, part = train(steps=200, **settings), train(steps=90, **settings)
    assert final(rlcli.resume(part.run, steps=200)) == final(whole)


@pytest.mark.parametrize("agent", ["critic", "linear-vfa"])
def test_the_values_of_a_random_and_of_a_stored_policy(agent):
    stored = train(Hybrid, "ppo", 6000)
    # At random a choice earns 0.5, and an amount is 17 from its target.
    for policy, reward in (
        ("random", 0.5 - 17 / 50),
        (str(stored.run), rlcli.evaluate(stored).mean_return / 10),
    ):
        learned = rlcli.load(train(Hybrid, {"name": agent, "policy": policy, "gamma": 0.0}, 6000))
        assert np.mean([learned.value(np.float32([cue])) for cue in (0, 1)]) == pytest.approx(reward, abs=0.1)


@pytest.mark.parametrize("agent", ["dqn", "linear-vfa", {"name": "critic", "critic": "q"}])
def test_an_agent_that_cannot_serve_names_those_that_can(agent):
    with pytest.raises(rlcli.InputError, match=r"Dict.*ppo, actor-critic or reinforce"):
        train(Hybrid, agent)


def test_a_rule_and_a_trace_follow_the_masks():
    def rule(observation, mask):
        reach = 5 + mask["arm"][0].argmax()
        return {"tool": mask["tool"].argmax() - 1, "push": [3, 100], "arm": (0, reach), "lamp": ([1],)}

    result = rlcli.evaluate(train(), episodes=2, baselines=[rule], trace="steps.csv")
    assert 14 <= result.to_dict()["baselines"][0]["mean_return"] <= 21
    with Path("steps.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 14
    for row in rows:
        assert float(row["reward"]) == pytest.approx(int(row["action_tool"]) + float(row["action_push_0"]))


class Coin(Hybrid):
    def reward(self, action):
        return self.np_random.normal(1e-3 * action["choice"])


@pytest.mark.parametrize(("spread", "collapsed"), [(1e-4, True), (0.5, False)])
def test_the_diagnosis_sees_a_collapse(spread, collapsed):
    result = train(Coin, PPO | {"initial_std": spread}, 200, eval={"episodes": 20})
    assert "has not learned" in result.diagnosis[0]
    assert ("entropy collapsed" in " ".join(result.diagnosis)) == collapsed


class Constant(Agent):
    row = (1, 0.6)

    def act(self, observations, masks):
        return [self.row] * len(observations)

    def choose(self, observations, masks, rng):
        return self.act(observations, masks)

    def observe(self, step):
        pass


class AmountFirst(Constant):
    row = (0.6, 1)


def test_a_users_agent_returns_choices_and_then_amounts():
    action = rlcli.load(train(Hybrid, f"{__file__}:Constant")).act(np.float32([0]))
    assert action == {"choice": 1, "amount": 40}
    with pytest.raises(rlcli.InputError, match=r"indices below \[2\], then finite numbers"):
        train(Hybrid, f"{__file__}:AmountFirst")


def test_a_map_shows_the_parts():
    found = rlcli.plot(train(Hybrid), only="map").map
    assert found.names == ["action['choice']", "action['amount']"] and found.choices == [["0", "1"]]
    assert set(found.actions[0].flat) <= {0, 1} and 15 < found.actions[1].mean() < 35
    run = train(kwargs={"way": "observation"})
    found = rlcli.plot(run, only="map", at={0: 0, 1: 0, 3: 0}).map
    assert (
        found.choices[0] == list("5678")
        and (found.actions[0] == 2).all()
        and Path(run.run, "plot.png").exists()
    )


@pytest.mark.parametrize(
    "settings",
    [
        probes.ACTOR_CRITIC | {"critic": "v", "shared_network": False},
        probes.ACTOR_CRITIC | {"critic": "q", "shared_network": True},
        probes.PPO | {"epochs": 3, "batch_size": 21, "clip": 0.1, "shared_network": False},
    ],
    ids=["v", "q", "ppo"],
)
def test_gradients_against_autograd(settings):
    torch = pytest.importorskip("torch")
    from test_gradients import ACTOR, COPIES, GAMMA, ActorAndCritic, Recording, lambda_returns, stacked

    settings = settings | ACTOR | {"rollout_steps": 7, "gae_lambda": 0.8, "normalize_advantages": False}
    made, settings = [], settings | {"lr": 0.02, "gamma": GAMMA}
    agent, envs = probes.assemble(settings, Workshop, COPIES, partial(Recording, made=made))
    data = stacked(list(probes.drive(agent, envs, 7)))

    def model_at(update):
        model = ActorAndCritic(made, update, settings, "box")
        model.width = 9 + 2 * 3
        outputs = model.actor(data.observations)
        logits, means, log_stds = outputs.split([9, 3, 3], -1)
        heads = logits.masked_fill(~data.masks, -1e9).split([4, 2, 3], -1)
        parts = [torch.distributions.Categorical(logits=head) for head in heads]
        parts += map(torch.distributions.Normal, means.unbind(-1), (0.7 * log_stds.exp()).unbind(-1))
        log_p = sum(part.log_prob(taken) for part, taken in zip(parts, data.actions.unbind(-1), strict=True))
        return model, outputs, log_p, sum(part.entropy() for part in parts)

    first, _, old_log_p, _ = model_at(0)
    returns = lambda_returns(first.critic, data, 0.8)
    advantages = returns - first.critic(data.observations)[..., 0]
    for update in range(settings.get("epochs", 1)):
        model, outputs, log_p, entropy = model_at(update)
        estimates = model.critic(data.observations)
        values = estimates[..., 0]
        if settings.get("critic") == "q":
            [score] = torch.autograd.grad(log_p.sum(), outputs, retain_graph=True)
            advantages = (estimates[..., 1:] * score).sum(-1)
            values = values + advantages
        weight, ratio = advantages.detach(), (log_p - old_log_p.detach()).exp()
        objective = torch.minimum(ratio * weight, ratio.clamp(0.9, 1.1) * weight)
        model.check((0.3 * (values - returns).square() - objective - 0.1 * entropy).mean())
