"""What checkpoints cost with a full replay memory, and whether memory stays flat as a run grows."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tables import markdown

from rlcli.config.sources import draft_from
from rlcli.training.lifecycle import train_run
from rlcli.training.loop import Loop
from rlcli.training.run import Run


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.2f} MB"


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def checkpoint_costs(env: str, transitions: int) -> list[list[str]]:
    """Fill the replay memory and go half-way round it again, saving on the default schedule."""
    agent = {"name": "dqn", "buffer_size": transitions, "train_every": 16}
    config = {"env": env, "agent": agent, "steps": transitions * 3 // 2, "device": "cpu"}
    saves: list[float] = []
    disk: list[int] = []
    save = Loop._save

    def timed_save(loop: Loop, path: Path) -> None:
        began = time.perf_counter()
        save(loop, path)
        saves.append(time.perf_counter() - began)
        disk.append(size_of(loop.folder.path))

    Loop._save = timed_save  # type: ignore[method-assign, assignment]
    with tempfile.TemporaryDirectory() as scratch:
        result = train_run(config, out=scratch)
        policy = size_of(result.run / "checkpoints") / len(list(result.run.glob("checkpoints/*")))
    return [
        ["run", f"{result.steps:,} steps in {result.seconds:.1f} s"],
        ["saving", f"{len(saves)} saves, {sum(saves) / result.seconds:.2%} of the run"],
        ["slowest save", f"{max(saves):.3f} s"],
        ["run folder at its largest", megabytes(max(disk))],
        ["one policy checkpoint", megabytes(policy)],
    ]


def replay_size(env: str, transitions: int) -> list[str]:
    with Run(draft_from({"env": env, "agent": {"name": "dqn", "buffer_size": transitions}})) as run:
        replay, layout = run.agent.replay, run.spaces.observations  # type: ignore[attr-defined]
        held = sum(getattr(part, "nbytes", 0) for part in vars(replay).values())
    once = transitions * 4 * layout.width / layout.stacked_frames
    return [env, megabytes(held), f"{held / once:.3f}"]


def peak_memory(config: dict[str, Any]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        train_run(config, out=scratch)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--transitions", type=int, default=1_000_000, help="size of the replay memory")
    parser.add_argument("--steps", type=int, default=20_000, help="of the shorter run whose memory is taken")
    options = parser.parse_args()
    agents = ({"name": "dqn", "buffer_size": options.steps // 2}, {"name": "ppo"}, {"name": "linear-vfa"})
    rows = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for agent in agents:
            config = {"env": options.env, "agent": agent, "device": "cpu", "checkpoint": {"every": 5000}}
            # The first run may compile, which takes memory of its own.
            _, *peaks = fresh.map(peak_memory, (config | {"steps": options.steps * n} for n in (1, 1, 10)))
            rows.append([str(agent["name"]), *map(megabytes, peaks)])
    print(markdown(["peak memory", f"{options.steps:,} steps", f"{10 * options.steps:,} steps"], rows), "\n")
    title = f"{options.transitions:,} transitions"
    print(markdown([title, options.env], checkpoint_costs(options.env, options.transitions)), "\n")
    sizes = [replay_size(env, options.transitions) for env in (options.env, "ALE/Pong-v5")]
    print(markdown([title, "replay memory", "over each frame once"], sizes))


if __name__ == "__main__":
    main()
