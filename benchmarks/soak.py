"""Kills training runs with SIGKILL again and again, and checks that each still ends as an unbroken run does.

Half of the kills come after a random delay. The rest come just before a random one of the file
operations of saving and resuming. A kill counts as during a save if it leaves a half-made checkpoint.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from tables import markdown

from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.training.lifecycle import resume_run, train_run

NETWORK = {"network": {"hidden": [16]}}
DQN = NETWORK | {"name": "dqn", "learning_starts": 100, "buffer_size": 2000, "train_every": 4}
CASES: dict[str, dict[str, Any]] = {
    "dqn": {"agent": DQN | {"prioritized": True, "n_step": 3}},
    "linear-vfa": {"agent": {"name": "linear-vfa", "method": "sarsa"}, "env": "MountainCar-v0"},
    "ppo": {
        "agent": NETWORK | {"name": "ppo", "rollout_steps": 64, "epochs": 2},
        "env": {"id": "LunarLander-v3", "num_envs": 3, "max_episode_steps": 200},
    },
    "reinforce": {"agent": NETWORK | {"name": "reinforce"}},
    "actor-critic": {"agent": NETWORK | {"name": "actor-critic"}, "env": "Pendulum-v1"},
    "dqn-torch": {"agent": DQN | {"train_every": 16}, "engine": "torch"},
}
SHARED = {
    "env": "CartPole-v1",
    "steps": 3000,
    "device": "cpu",
    "threads": 1,  # a forked process has none of its parent's threads
    "eval": {"every": 700, "episodes": 1},
    "checkpoint": {"every": 250, "keep": 2},
}
BLOCK_BYTES = 8192  # so that even these small replay memories are stored in blocks
MOST_OPERATIONS = 150  # those of about four checkpoints
COLUMNS = ("runs", "kills", "during a save", "lost", "different")


def outcome(run: Path) -> tuple[object, ...]:
    folder = RunFolder(run)
    rows = [{tag: v for tag, v in row.items() if not tag.startswith("time/")} for row in folder.metrics()]
    return folder.final_checkpoint.read_bytes(), folder.best_checkpoint.read_bytes(), rows


def carry_on(config: dict[str, Any], run: Path, fatal_operation: int | None) -> None:
    operations = itertools.count()

    def die_on_cue(event: str, arguments: tuple[Any, ...]) -> None:
        ours = event in ("open", "os.rename", "os.remove") and str(arguments[0]).startswith(str(run))
        if ours and RunFolder(run).record_file.exists() and next(operations) == fatal_operation:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_on_cue)
    resume_run(run) if run.exists() else train_run(config, out=run)


def attempt(config: dict[str, Any], run: Path, operation: int | None, delay: float | None) -> int | None:
    """Start or resume the run in a fork, which saves importing rlcli again. Returns its exit status."""
    child = multiprocessing.get_context("fork").Process(target=carry_on, args=(config, run, operation))
    child.start()
    while child.is_alive() and not RunFolder(run).record_file.exists():  # until then there is no run to lose
        time.sleep(0.001)
    child.join(delay)
    child.kill()
    child.join()
    return child.exitcode


def soak(config: dict[str, Any], kills: int, scratch: Path, rng: random.Random) -> Counter[str]:
    unbroken = train_run(config, out=scratch / "unbroken")
    tally: Counter[str] = Counter()
    while tally["kills"] < kills:
        tally["runs"] += 1
        run = scratch / f"run-{tally['runs']}"
        while True:
            operation, delay = None, None
            if tally["kills"] < kills and tally["kills"] % 2:
                delay = rng.uniform(0, unbroken.seconds / 2)
            elif tally["kills"] < kills:
                operation = rng.randrange(MOST_OPERATIONS)
            before = half_made(run)
            if (status := attempt(config, run, operation, delay)) != -signal.SIGKILL:
                break
            tally["kills"] += 1
            tally["during a save"] += bool(half_made(run) - before)
        tally["lost"] += status != 0
        tally["different"] += status == 0 and outcome(run) != outcome(unbroken.run)
    return tally


def half_made(run: Path) -> set[Path]:
    return set(run.rglob("*.safetensors.partial"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    checkpoints.BLOCK_BYTES, rng = BLOCK_BYTES, random.Random(options.seed)
    tallies = {}
    for index, name in enumerate(options.cases):
        with tempfile.TemporaryDirectory() as scratch:
            share = len(range(index, options.kills, len(options.cases)))
            tallies[name] = soak(SHARED | CASES[name], share, Path(scratch), rng)
    tallies["all"] = total = sum(tallies.values(), Counter[str]())
    print(
        markdown(["case", *COLUMNS], [[name, *(str(t[c]) for c in COLUMNS)] for name, t in tallies.items()])
    )
    sys.exit(1 if total["lost"] or total["different"] else 0)


if __name__ == "__main__":
    main()
