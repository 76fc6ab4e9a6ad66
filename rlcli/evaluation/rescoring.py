"""Scoring the runs of a comparison afresh, all on the same episodes."""

from dataclasses import replace
from typing import Any

from rlcli.analysis.groups import partition
from rlcli.analysis.identity import cap_matters
from rlcli.analysis.runs import Fresh, StoredRun
from rlcli.analysis.settings import CAP, fingerprint, tested_on
from rlcli.errors import InputError, NeedsTrust
from rlcli.evaluation.baselines import load_baselines
from rlcli.evaluation.scoring import Memo, evaluate

_REPLACED = ("mean_return", "returns", "value_error", "threshold", "cap", "capped")


def _rescored(run: StoredRun, options: dict[str, Any], memo: Memo) -> StoredRun:
    if run.predicts and options["baselines"]:
        raise InputError(f"{run.path} is a prediction, ranked by value error, which no baseline has.")
    try:
        found = evaluate(run.path, **options, memo=memo)
    except NeedsTrust:
        raise
    except InputError as error:
        raise type(error)(f"Scoring {run.path}: {error}") from error.__cause__
    figures = {name: getattr(found, name) for name in _REPLACED}
    record = run.record.model_copy(update=figures | {"actions": "sampled" if found.stochastic else "greedy"})
    task = tested_on(run.settings, found.environment, found.files)
    return replace(run, record=record, fresh=Fresh(task, found.seed, run.mean_return, found.baselines))


def rescore(runs: list[StoredRun], options: dict[str, Any]) -> list[StoredRun]:
    """`runs`, with those that finished scored as `evaluate` does with these options. Nothing is written."""
    memo: Memo = {}
    options = options | {"baselines": load_baselines(options.get("baselines", ()))}
    runs = [_rescored(run, options, memo) if run.score is not None else run for run in runs]
    for same_task in partition((run for run in runs if run.fresh), lambda run: fingerprint(run.task)):
        for run in same_task if cap_matters(same_task) else ():
            run.task[CAP] = run.record.cap
    return runs
