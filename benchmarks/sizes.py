"""Steps per second away from the tuned workloads, and how near `auto` comes to the best choice.

    python benchmarks/sizes.py
    python benchmarks/sizes.py --only width

Each case trains on an environment that costs almost nothing, so the time is rlcli's own. The rate is
taken between rows of metrics, after the first update, and so leaves out start-up.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from tables import markdown

import rlcli
from rlcli.engines.backend import usable_cores

Case = tuple[dict[str, Any], int, int]  # the agent, the numbers in an observation, and num_envs


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(4)

    def __init__(self, numbers: int) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (numbers,))
        self.observations = list(np.random.default_rng(0).uniform(-1, 1, (101, numbers)).astype(np.float32))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.time = 0
        return self.observations[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.time += 1
        return self.observations[self.time], float(action == self.time % 4), self.time == 100, False, {}


def dqn(width: int = 64, batch: int = 64) -> dict[str, Any]:
    network = {"hidden": [width, width]}
    return {"name": "dqn", "network": network, "batch_size": batch, "learning_starts": 0, "train_every": 4}


def ppo(copies: int) -> dict[str, Any]:
    return {"name": "ppo", "rollout_steps": max(1, 256 // copies), "epochs": 4}


CASES: dict[str, Case] = {
    **{f"dqn, width {n}": (dqn(width=n), 8, 1) for n in (16, 64, 128, 256, 512, 1024)},
    **{f"dqn, batch {n}": (dqn(batch=n), 8, 1) for n in (1, 512, 4096)},
    "dqn, width 512, batch 1024": (dqn(512, 1024), 8, 1),
    **{f"dqn, {n} numbers": (dqn(), n, 1) for n in (2, 1000)},
    "dqn, prioritized": (dqn() | {"prioritized": True, "dueling": True}, 8, 1),
    **{f"ppo, {n} environments": (ppo(n), 8, n) for n in (1, 16, 256)},
    **{name: ({"name": name}, 8, 1) for name in ("actor-critic", "reinforce", "critic")},
    **{
        f"linear-vfa, {name}": ({"name": "linear-vfa", "features": name}, 4, 1)
        for name in ("raw", "aggregation", "tiles", "fourier", "rbf", "polynomial")
    },
    "linear-vfa, 1000 numbers": ({"name": "linear-vfa"}, 1000, 1),
}


def rate(case: Case, seconds: float, **choice: Any) -> tuple[float, str]:
    """Steps per second, and the engine and threads that were used."""
    agent, numbers, copies = case
    every = (
        8 if agent["name"] == "dqn" and agent["batch_size"] * agent["network"]["hidden"][0] > 2**14 else 256
    )
    marks: list[float] = []

    def enough(_: dict[str, float]) -> bool:
        marks.append(time.perf_counter())
        return len(marks) > 3 and marks[-1] - marks[0] > seconds

    config = {"env": {"num_envs": copies}, "agent": agent, "steps": 10**9, "log": {"every": every}, **choice}
    with tempfile.TemporaryDirectory() as folder:
        result = rlcli.train(config, out=folder, env=partial(Noise, numbers), callback=enough)
        threads = json.loads((result.run / "run.json").read_text())["threads"]
    return every / median(np.diff(marks)), f"{result.engine} x{threads}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument(
        "--rounds", type=int, default=5, help="the choices take turns, and each one's best counts"
    )
    args = parser.parse_args()
    counts = sorted({1, min(usable_cores(), 8)})
    choices = [(engine, threads) for engine in ("compiled", "torch") for threads in counts]

    rows = []
    for name, case in CASES.items():
        if args.only not in name:
            continue
        rates: dict[str, float] = {}
        for engine, threads in (choices[:1] if name.startswith("linear") else choices) * args.rounds:
            found, used = rate(case, args.seconds, engine=engine, threads=threads, device="cpu")
            rates[used] = max(found, rates.get(used, 0))
        _, chosen = rate(case, 0)
        own_rate = rates.get(chosen) or rate(case, args.seconds)[0]
        cells = [f"{rates[key]:,.0f}" if (key := f"{e} x{t}") in rates else "" for e, t in choices]
        rows.append([name, *cells, chosen, f"{own_rate / max(rates.values()):.0%}"])
    print(markdown(["steps per second", *(f"{e} x{t}" for e, t in choices), "auto", "of the best"], rows))


if __name__ == "__main__":
    main()
