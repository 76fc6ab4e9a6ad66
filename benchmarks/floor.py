"""A workload's floor on this core: its environment's steps, plus its matrix products at peak rate.

Takes the workload's config as JSON. The products are those of the textbook algorithm, so an
implementation that skips some (dead units, repeated targets) can go below the floor.
"""

import json
import sys
import time
from itertools import pairwise

import gymnasium as gym
import numpy as np
from peers import Config
from peers.gym_env import make_env

NATURE_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, kernel, stride
NATURE_HIDDEN = 512


def peak_flops_per_second(size: int = 768, tries: int = 30) -> float:
    left, right, out = np.ones((3, size, size), np.float32)
    best = float("inf")
    for _ in range(tries):
        start = time.perf_counter()
        np.matmul(left, right, out=out)
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best


def seconds_per_step(env: gym.Env, duration: float = 1.0) -> float:
    """Under a random policy, resets included."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(500)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = list(map(int, actions))
    env.reset(seed=0)
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        steps += len(actions)
    return elapsed / steps


def layer_flops(shape: tuple[int, ...], agent: Config, outputs: int) -> list[int]:
    """For each layer, one observation's forward pass."""
    if "network" in agent:
        return [2 * a * b for a, b in pairwise([shape[0], *agent["network"]["hidden"], outputs])]
    flops, (channels, side, _) = [], shape
    for filters, kernel, stride in NATURE_CONVOLUTIONS:
        side = (side - kernel) // stride + 1
        flops.append(2 * side**2 * kernel**2 * channels * filters)
        channels = filters
    return flops + [2 * a * b for a, b in pairwise([channels * side**2, NATURE_HIDDEN, outputs])]


def total_flops(config: Config, env: gym.Env) -> float:
    agent, steps = config["agent"], config["steps"]
    if agent["name"] == "linear-vfa":
        return 0.0

    def passes(outputs: int, forward: float, backward: float, more_inputs: int = 0) -> float:
        first, *rest = env.observation_space.shape
        layers = layer_flops((first + more_inputs, *rest), agent, outputs)
        return forward * sum(layers) + backward * (2 * sum(layers) - layers[0])  # no gradient for the input

    if "learning_starts" in agent:
        learning = steps - agent["learning_starts"]
        samples = learning / agent["train_every"] * agent["updates"] * agent["batch_size"]
    if (
        agent["name"] == "sac"
    ):  # a critic is passed through as a target, for its step, and twice for the actor's
        width = env.action_space.shape[0]
        return passes(2 * width, steps + 2 * samples, samples) + 2 * passes(1, 4 * samples, samples, width)
    actions = int(env.action_space.n)
    if agent["name"] == "dqn":
        return passes(actions, learning + 2 * samples, samples)
    samples = steps * agent.get("epochs", 1)
    networks = (actions, 1) if "network" in agent else (actions + 1,)  # a CNN serves actor and critic
    return sum(passes(outputs, steps + samples, samples) for outputs in networks)


def main() -> None:
    config = json.loads(sys.argv[1])
    env = make_env(config["env"]["id"])
    step, peak = seconds_per_step(env), peak_flops_per_second()
    floor = config["steps"] * step + total_flops(config, env) / peak
    print(json.dumps({"floor_seconds": floor, "step_seconds": step, "gflops": peak / 1e9}))


if __name__ == "__main__":
    main()
