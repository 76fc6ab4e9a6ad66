"""A comparison for programs: JSON and CSV. What is missing is null or empty, never 0."""

import csv
import io
import json
from dataclasses import asdict
from typing import Any

from rlcli import text
from rlcli.analysis.findings import Findings
from rlcli.analysis.groups import Group
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.tasks import Task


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
    }


def _group(group: Group, task: Task, keys: list[str]) -> dict[str, Any]:
    return {
        "name": group.name,
        "environment": task.name,
        "seeds": group.seeds,
        "mean_return": group.mean_return,
        "interval": group.interval,
        "best_return": group.best_return,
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
        "ranking": [group.name for group in task.ranked if group.seeds],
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
        "winner": findings.winner,
        "verdict": findings.verdict,
        "differing_settings": findings.differing_settings,
        "environments": [_task(task) for task in findings.tasks],
        "aggregate": [asdict(method) for method in findings.aggregate],
        "notes": findings.notes,
    }
    # The round trip gives the caller a copy made of lists, with null for a figure that overflowed.
    return json.loads(json.dumps(result), parse_constant=lambda _: None)


def _cell(value: object) -> object:
    """Numbers stay numbers. Text that a spreadsheet would run as a formula gets a leading quote."""
    if value is None or type(value) in (int, float):
        return value
    shown = text.setting(value)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def to_csv(findings: Findings) -> str:
    """One row for each run, with its group's mean and the settings that differ."""
    rows = []
    for group in to_dict(findings)["groups"]:
        low, high = group["interval"] or (None, None)
        pooled = {"group_mean_return": group["mean_return"], "group_low": low, "group_high": high}
        settings = {f"config.{key}": group["settings"].get(key) for key in findings.differing_settings}
        label = {"group": group["name"], "environment": group["environment"]}
        rows += [label | run | pooled | settings for run in group["runs"]]
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)  # quoted, text cannot split at a semicolon
    writer.writerows([map(_cell, row) for row in (rows[0], *(row.values() for row in rows))])
    return buffer.getvalue()
