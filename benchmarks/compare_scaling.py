"""Time the whole `rlcli compare` process on more and more runs.

python benchmarks/compare_scaling.py [RUNS ...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rlcli.config import reader
from rlcli.store.folder import RunFolder, RunRecord

RLCLI = [sys.executable, "-m", "rlcli"]
ROWS = 200
REPEATS = 3


def write_sweep(sweep: Path, template: RunFolder, runs: int, seeds: int) -> None:
    """Runs with a real run's config and metric names, and made-up scores."""
    generator = np.random.default_rng(0)
    config, keys = template.config(), {key for row in template.metrics() for key in row}
    for index in range(runs):
        group, seed = divmod(index, seeds)
        folder = RunFolder(sweep / f"group-{group}" / f"seed-{seed}")
        folder.path.mkdir(parents=True)
        agent = config["agent"] | {"batch_size": 32 + group}
        folder.config_file.write_text(reader.dump(config | {"agent": agent, "seed": seed}))
        curve = np.linspace(20, generator.uniform(300, 500), ROWS).tolist()
        rows = [dict.fromkeys(keys, value) | {"step": 150 * row} for row, value in enumerate(curve, 1)]
        folder.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        folder.write_record(
            RunRecord(status="finished", steps=150 * ROWS, mean_return=curve[-1], threshold=475)
        )


def seconds_to_compare(sweep: Path) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time, which a busy machine disturbs less."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([*RLCLI, "compare", sweep], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, cpu


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        template, sweep = Path(scratch, "template"), Path(scratch, "sweep")
        train = [*RLCLI, "train", "dqn_cartpole", "steps=2000", "--out", str(template)]
        subprocess.run(train, check=True, capture_output=True)
        print(f"Median seconds (and CPU seconds) of {REPEATS}, with {ROWS} rows of metrics a run")
        print(f"{'runs':>6}{'10 seeds a group':>20}{'all different':>17}")
        for runs in sizes:
            medians = []
            for seeds in (10, 1):
                write_sweep(sweep, RunFolder(template), runs, seeds)
                clock, cpu = np.median([seconds_to_compare(sweep) for _ in range(REPEATS)], axis=0)
                medians.append(f"{clock:.1f} ({cpu:.1f})")
                shutil.rmtree(sweep)
            print(f"{runs:>6}{medians[0]:>20}{medians[1]:>17}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [20, 200, 400])
