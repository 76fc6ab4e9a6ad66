"""From the speed benchmark's raw timings to medians, checks and tables."""

from statistics import median
from typing import Any

from cases import Medians, Workload
from tables import markdown
from timing import Run

Record = dict[str, Any]


def medians_of(records: list[Record], runs: dict[str, Run]) -> Medians:
    medians = {}
    for name in runs:
        if repeats := [record["measures"] for record in records if record["run"] == name]:
            walls = [measures["wall"] for measures in repeats]
            medians[name] = {key: median(m[key] for m in repeats if key in m) for key in repeats[0]}
            medians[name] |= {"fastest": min(walls), "slowest": max(walls), "repeats": len(walls)}
    return medians


def check_counts(medians: Medians, runs: dict[str, Run]) -> list[Record]:
    """Where rlcli and a peer did different work, and whether that is only rounding."""
    differences = []
    for peer in (name for name in medians if runs[name].is_peer):
        for ours in (name for name in medians if name.startswith(f"{peer.partition('/')[0]}/rlcli")):
            steps, updates = (int(medians[peer][key] - medians[ours][key]) for key in ("steps", "updates"))
            burst_steps, burst_updates = runs[peer].burst()
            agree = abs(steps) <= burst_steps and abs(updates) <= burst_updates
            if steps or updates:
                found = {"peer": peer, "ours": ours, "steps": steps, "updates": updates, "agree": agree}
                differences.append(found)
    return differences


def check_targets(medians: Medians, workloads: dict[str, Workload]) -> list[Record]:
    results = []
    for name, workload in workloads.items():
        for target in workload.targets:
            try:
                value = target.value(medians)
                met = value <= target.goal if target.at_most else value >= target.goal
            except KeyError:
                value = met = None
            goal = f"{'at most' if target.at_most else 'at least'} {target.goal:g}"
            results.append(
                {"workload": name, "measure": target.label, "value": value, "goal": goal, "met": met}
            )
    return results


def summarise(records: list[Record], workloads: dict[str, Workload], runs: dict[str, Run]) -> Record:
    medians = medians_of(records, runs)
    for name, measures in medians.items():
        floor = medians.get(f"{name.partition('/')[0]}/floor")
        if floor and "steps" in measures:
            measures["over_floor"] = measures["wall"] / floor["floor_seconds"]
    return {
        "runs": medians,
        "counts": check_counts(medians, runs),
        "targets": check_targets(medians, workloads),
    }


def run_row(name: str, measures: dict[str, float]) -> list[str]:
    shown = measures | ({"rate": measures["steps"] / measures["wall"]} if "steps" in measures else {})
    columns = {"steps": ",.0f", "updates": ",.0f", "rate": ",.0f", "peak_mb": ",.0f", "over_floor": ".1f"}
    spread = f"{measures['fastest']:.2f}-{measures['slowest']:.2f} ({measures['repeats']})"
    cells = [format(shown[key], form) if key in shown else "" for key, form in columns.items()]
    return [name, f"{measures['wall']:.2f}", spread, *cells]


def report(summary: Record) -> str:
    runs, floors = [], []
    for name, m in summary["runs"].items():
        if "floor_seconds" in m:
            floors.append(
                [name, f"{m['floor_seconds']:.2f}", f"{m['step_seconds'] * 1e6:.1f}", f"{m['gflops']:.0f}"]
            )
        else:
            runs.append(run_row(name, m))
    marks = {True: "met", False: "MISSED", None: "not run"}
    targets = [
        [
            t["workload"],
            t["measure"],
            "" if t["met"] is None else f"{t['value']:.2f}",
            t["goal"],
            marks[t["met"]],
        ]
        for t in summary["targets"]
    ]
    counts = [
        f"- {c['peer']} did {c['steps']:+} steps and {c['updates']:+} updates beside {c['ours']}: "
        + ("within one rollout or burst." if c["agree"] else "NOT THE SAME WORK.")
        for c in summary["counts"]
    ]
    sections = [
        markdown(["run", "median s", "range (n)", "steps", "updates", "steps/s", "peak MB", "x floor"], runs),
        "\n".join(counts),
        markdown(["floor", "seconds", "environment step, us", "GFLOP/s"], floors) if floors else "",
        markdown(["workload", "measure", "value", "target", "result"], targets),
    ]
    return "\n\n".join(filter(None, sections))
