"""Time rlcli beside Stable-Baselines3, SBX, RLtools, rejax and MushroomRL.

    python benchmarks/speed.py
    python benchmarks/speed.py --workloads A B --peers sb3 --repeats 1
    python benchmarks/speed.py --workloads G H J --peer-repeats 1
    python benchmarks/speed.py --device cuda

Each time is a whole process, start-up included, pinned to one core (on CUDA, not pinned). The sides
take turns, and repeat N uses seed N. A short untimed run of each comes first, to fill the file cache
and the compilation caches of rlcli and RLtools; the JAX peers compile in every run, as they do by default.

Exits with 1 if a run failed or the two sides did different work. A missed target is only reported.
"""

import argparse
import json
import os
import platform
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import Workload, cpu_workloads, cuda_workloads
from summary import Record, report, summarise
from threadpoolctl import threadpool_info
from timing import Run, RunFailedError
from venvs import INSTALLS, RESULTS, add_peers_dir_option


def warm_up(run: Run, peers_dir: Path) -> None:
    """Just long enough to make a few updates."""
    if run.program == "floor" or run.empty_cache:
        return
    if run.config_file:
        run = replace(run, steps=run.config()["agent"].get("learning_starts", 2048) + 256)
    run.measure(0, peers_dir)


def time_runs(runs: dict[str, Run], args: argparse.Namespace, records: list[Record]) -> list[str]:
    """Add the timings that `records` lacks to it and to the log. Returns the runs that failed."""
    done = {(record["run"], record["repeat"]) for record in records}
    warm, failed = set(), []
    for repeat in range(args.repeats):
        for name, run in runs.items():
            is_enough = (run.is_peer or run.program == "floor") and repeat >= (
                args.peer_repeats or args.repeats
            )
            if (name, repeat) in done or name in failed or is_enough:
                continue
            try:
                if args.warm_up and name not in warm:
                    warm_up(run, args.peers_dir)
                    warm.add(name)
                measures = run.measure(repeat, args.peers_dir)
            except (RunFailedError, FileNotFoundError) as error:
                print(f"{name} failed: {error}", file=sys.stderr)
                failed.append(name)
                continue
            records.append({"run": name, "repeat": repeat, "measures": measures})
            with args.log.open("a") as log:
                print(json.dumps(records[-1]), file=log)
            busy = f"{measures['wall']:.2f} s, {measures['cpu']:.2f} s on the CPU"
            print(f"[{repeat + 1}/{args.repeats}] {name}: {busy}", file=sys.stderr)
    return failed


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    kernels = sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    software = f"Python {platform.python_version()}, NumPy {np.__version__} with {' and '.join(kernels)} BLAS"
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, {software}"


def parse_arguments() -> tuple[argparse.Namespace, dict[str, Workload]]:
    by_device = {"cpu": cpu_workloads(), "cuda": cuda_workloads()}
    workloads = by_device["cpu"] | by_device["cuda"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=workloads, help="default: all for the device")
    parser.add_argument("--device", choices=by_device, default="cpu")
    parser.add_argument("--peers", nargs="*", choices=INSTALLS, default=INSTALLS, help="none: rlcli alone")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, help="fewer for the peers, which take the longest")
    parser.add_argument("--no-warm-up", dest="warm_up", action="store_false")
    parser.add_argument(
        "--log",
        type=Path,
        default=RESULTS / time.strftime("speed-%Y%m%d-%H%M%S.jsonl"),
        help="raw timings are appended here; those already in it are used and not run again",
    )
    add_peers_dir_option(parser)
    args = parser.parse_args()
    return args, {name: workloads[name] for name in args.workloads or by_device[args.device]}


def main() -> None:
    args, workloads = parse_arguments()
    runs = {name: run for workload in workloads.values() for name, run in workload.runs.items()}
    chosen = {name: run for name, run in runs.items() if not run.is_peer or run.program in args.peers}
    args.log.parent.mkdir(parents=True, exist_ok=True)
    args.log.touch()
    records = [json.loads(line) for line in args.log.read_text().splitlines()]
    try:
        failed = time_runs(chosen, args, records)
    except KeyboardInterrupt:
        print(f"\nStopped. Continue with --log {args.log}", file=sys.stderr)
        sys.exit(130)

    summary = {"machine": machine(), "failed": failed, **summarise(records, workloads, runs)}
    summary_file = args.log.with_suffix(".summary.json")
    summary_file.write_text(json.dumps(summary, indent=2) + "\n")
    print(f"{summary['machine']}\n\n{report(summary)}")
    print(f"\nRaw timings: {args.log}\nSummary: {summary_file}", file=sys.stderr)
    sys.exit(bool(failed) or not all(count["agree"] for count in summary["counts"]))


if __name__ == "__main__":
    main()
