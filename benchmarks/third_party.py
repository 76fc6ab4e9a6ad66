"""Environments from PyPI: rlcli's PPO given only env, agent and steps, beside Stable-Baselines3's.

    python benchmarks/third_party.py
    python benchmarks/third_party.py --side rlcli --fresh --only minigrid popgym

Every side runs in one virtual environment, and rlcli from this checkout. Each seed's score is cached in
benchmarks/.results/third-party/, and the table shows all that is there. A failed run is tried again.
"""

import argparse
import json
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

from defaults import SIGNIFICANCE, digest, mean_and_spread, random_score, rlcli_score, verdict
from tables import markdown
from third_party_tasks import TASKS, ThirdPartyTask
from venvs import HERE, RESULTS, add_peers_dir_option, peer_python

AGENT = "ppo"
SIDES = ("random", "sb3", "rlcli")
WAYS_TO_ACT = ("greedy", "sampled")


def measure(task: ThirdPartyTask, side: str, seed: int) -> dict[str, float]:
    if side == "random":
        return {"score": random_score(task, seed)}
    if side == "rlcli":
        score, seconds = rlcli_score(task, AGENT, seed, overrides=[])
        return {"score": score, "seconds": seconds}
    from peers import sb3_defaults

    model = sb3_defaults.train(task, AGENT, seed)
    return {way: sb3_defaults.score(task, model, greedy=way == "greedy") for way in WAYS_TO_ACT}


def cache_file(name: str, side: str, seed: int) -> Path:
    task = TASKS[name]
    return RESULTS / "third-party" / f"{name}.{side}.{seed}.{digest(task, task.cap)}.json"


def cached(name: str, side: str, seed: int) -> dict[str, Any] | None:
    file = cache_file(name, side, seed)
    return json.loads(file.read_text()) if file.exists() else None


def fill_cache(name: str, side: str, seeds: range, fresh: bool) -> None:
    """In a process of its own, so that an environment's crash or global state reaches no other."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        for seed in seeds:
            result = cached(name, side, seed)
            if result and "error" not in result and not fresh:
                continue
            try:
                result = process.submit(measure, TASKS[name], side, seed).result()
            except Exception as error:
                traceback.print_exc()
                result = {"error": type(error).__name__}
            file = cache_file(name, side, seed)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(result))
            print(f"{name}, {side}, seed {seed}: {result}", file=sys.stderr)


def outcome(name: str, side: str, seeds: range) -> tuple[list[float], str]:
    """A side's scores and its cell. Stable-Baselines3 gets the way of acting with the higher mean."""
    results = [result for seed in seeds if (result := cached(name, side, seed))]
    if errors := [result["error"] for result in results if "error" in result]:
        return [], f"FAILED: {errors[0]}"
    key, notes = "score", []
    if results and side == "sb3":
        key = max(WAYS_TO_ACT, key=lambda way: fmean(result[way] for result in results))
        notes.append(key)
    if 0 < len(results) < len(seeds):
        notes.append(f"{len(results)} of {len(seeds)} seeds")
    scores = [result[key] for result in results]
    return scores, ", ".join([mean_and_spread(scores), *notes])


def table_row(name: str, seeds: range) -> list[str]:
    (random, sb3, ours), cells = zip(*(outcome(name, side, seeds) for side in SIDES), strict=True)
    task = TASKS[name]
    return [
        name,
        task.env.split(":")[-1],
        f"{task.steps:,}",
        *cells,
        verdict(ours, random),
        verdict(ours, sb3),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--only", nargs="+", choices=TASKS, default=TASKS, metavar="PACKAGE", help="%(choices)s"
    )
    parser.add_argument(
        "--side", nargs="*", choices=SIDES, default=SIDES, help="to run; none prints the table"
    )
    parser.add_argument("--fresh", action="store_true", help="run those sides again, even if cached")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    add_peers_dir_option(parser)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if args.side and (python := peer_python("third-party", args.peers_dir)) != sys.executable:
        os.environ.update(PYTHONPATH=str(HERE.parent), OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        os.execv(python, [python, *sys.argv])

    seeds = range(args.seeds)
    with ThreadPoolExecutor(args.jobs) as pool:
        fills = [
            pool.submit(fill_cache, name, side, seeds, args.fresh) for name in args.only for side in args.side
        ]
    for fill in fills:
        fill.result()

    header = ["package", "environment", "steps", "random", "SB3", "rlcli", "vs random", "vs SB3"]
    rows = [table_row(name, seeds) for name in args.only]
    print(markdown(header, rows))
    print(f"\nMean ± standard deviation over {args.seeds} seeds. Marks: Welch's test at {SIGNIFICANCE:.0%}.")
    print("SB3 is scored both greedy and sampled, and the higher mean is shown.")
    sys.exit(any(cell.startswith("FAILED") for row in rows for cell in row))


if __name__ == "__main__":
    main()
