"""A comparison for programs: JSON and CSV. What is missing is null or empty, never 0."""

import io
import json
from dataclasses import asdict
from typing import Any

from rlcli.analysis.baselines import Contest
from rlcli.analysis.findings import Findings
from rlcli.analysis.groups import Group
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.tasks import Task
from rlcli.store.tables import csv_cell, write_csv


def _run(run: StoredRun, task: Task) -> dict[str, Any]:
    return {
        "run": str(run.path),
        "seed": run.seed,
        "status": run.record.status,
        "steps": run.record.steps,
        "seconds": run.seconds or None,
        "mean_return": run.mean_return,
        "best_return": run.best_return,
        "value_error": run.value_error,
        "solved": run.solved,
        "steps_to_threshold": run.steps_to_threshold,
        "seconds_to_threshold": run.seconds_to_threshold,
        "auc": task.run_area(run),
        "actions": run.record.actions,
        "cap": run.record.cap,
        "capped": run.record.capped,
        "error": run.record.error,
        "train_return": run.train_return,
        "logged_return": run.logged_return,
        "stopped_by": run.record.stopped_by,
        "diagnosis": run.record.diagnosis,
    }


def _contest(contest: Contest) -> dict[str, Any]:
    keys = ("name", "mean_return", "difference", "interval", "p_value", "adjusted_p_value", "significant")
    return {key: getattr(contest, key) for key in keys}


def _baselines(task: Task) -> list[dict[str, Any]]:
    """Each with the lead that the best group has over it."""
    leads = task.verdict.contests[: len(task.baselines)]
    return [
        _contest(lead) | asdict(baseline) | {"environment": task.name, "against": leader}
        for baseline, (leader, lead) in zip(task.baselines, leads, strict=True)
    ]


def _group(group: Group, task: Task, keys: list[str]) -> dict[str, Any]:
    return {
        "name": group.name,
        "environment": task.name,
        "seeds": group.seeds,
        "mean_return": group.mean_return,
        "interval": group.interval,
        "best_return": group.best_return,
        "train_return": group.train_return,
        "logged_return": group.logged_return,
        "baselines": [_contest(contest) for name, contest in task.verdict.contests if name == group.name],
        "value_error": group.score if task.predicts else None,
        "value_error_interval": group.score_interval if task.predicts else None,
        "steps": group.steps,
        "solved": group.solved,
        "steps_to_threshold": group.steps_to_threshold,
        "seconds_to_threshold": group.seconds_to_threshold,
        "auc": task.area(group),
        "settings": {key: group.settings[key] for key in keys if key in group.settings},
        "runs": [_run(run, task) for run in group.runs],
    }


def _task(task: Task) -> dict[str, Any]:
    return {
        "name": task.name,
        "ranked_by": "value_error" if task.predicts else "mean_return",
        "ranking": [entry.name for entry in task.standings if not isinstance(entry, Group) or entry.seeds],
        "episodes": len(task.rescored[0].record.returns) if task.rescored else None,
        "threshold": task.threshold,
        "curve": task.metric,
        "auc_steps": task.area_steps,
        "winner": task.verdict.winner,
        "verdict": task.verdict.sentence,
        "seeds_needed": task.verdict.seeds_needed,
        "commands": task.verdict.commands,
        "tests": [
            {
                "ahead": test.ahead.name,
                "behind": test.behind.name,
                "difference": test.difference.size,
                "interval": test.difference.interval,
                "p_value": test.difference.p_value,
                "adjusted_p_value": test.adjusted_p,
                "significant": test.significant,
            }
            for test in task.verdict.tests
        ],
    }


def to_dict(findings: Findings) -> dict[str, Any]:
    task_of = {group: task for task in findings.tasks for group in task.groups}
    result = {
        "groups": [_group(group, task_of[group], findings.differing_settings) for group in findings.groups],
        "baselines": [baseline for task in findings.tasks for baseline in _baselines(task)],
        "winner": findings.winner,
        "verdict": findings.verdict,
        "differing_settings": findings.differing_settings,
        "environments": [_task(task) for task in findings.tasks],
        "aggregate": [asdict(method) for method in findings.aggregate],
        "notes": findings.notes,
    }
    # The round trip gives the caller a copy made of lists, with null for a figure that overflowed.
    return json.loads(json.dumps(result), parse_constant=lambda _: None)


def to_csv(findings: Findings) -> str:
    """One row for each run, with its group's mean and the settings that differ, and each baseline."""
    rows, found = [], to_dict(findings)
    for group in found["groups"]:
        low, high = group["interval"] or (None, None)
        pooled = {"group_mean_return": group["mean_return"], "group_low": low, "group_high": high}
        for test in group["baselines"]:
            figures = (test["difference"], *(test["interval"] or (None, None)), test["significant"])
            keys = (f"{figure}.{test['name']}" for figure in ("lead", "lead_low", "lead_high", "significant"))
            pooled |= dict(zip(keys, figures, strict=True))
        settings = {f"config.{key}": group["settings"].get(key) for key in findings.differing_settings}
        label = {"group": group["name"], "environment": group["environment"]}
        rows += [
            label | run | {"diagnosis": " ".join(run["diagnosis"])} | pooled | settings
            for run in group["runs"]
        ]
    for baseline in found["baselines"]:
        label = {"group": baseline["name"], "environment": baseline["environment"], "status": "baseline"}
        score = baseline["mean_return"]
        rows.append(label | {"mean_return": score, "group_mean_return": score, "capped": baseline["capped"]})
    header, buffer = list(dict.fromkeys(key for row in rows for key in row)), io.StringIO()
    write_csv(buffer, [map(csv_cell, line) for line in (header, *(map(row.get, header) for row in rows))])
    return buffer.getvalue()
