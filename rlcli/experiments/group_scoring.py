"""Evaluating every finished seed of a group."""

from pathlib import Path
from typing import Any

from rlcli.errors import InputError
from rlcli.evaluation.baselines import load_baselines
from rlcli.evaluation.scoring import Memo, evaluate
from rlcli.experiments.folders import MARKER, kind_of
from rlcli.experiments.results import GroupEvaluation, GroupResult


def evaluate_group(folder: Path, options: dict[str, Any]) -> GroupEvaluation:
    if (kind := kind_of(folder)) != "group":
        example = min((file.parent for file in folder.glob(f"*/**/{MARKER}")), default=None)
        raise InputError(
            f"{folder} is a {kind}. Name one of its groups{f', such as {example}' if example else ''}."
        )
    members = GroupResult.read(folder).runs
    if not (finished := [member for member in members if member.status == "finished"]):
        raise InputError(f"No seed of {folder} has finished. Continue it with `rlcli resume`.")
    unfinished = [member.run for member in members if member.status != "finished"]
    memo: Memo = {}
    options = options | {"baselines": load_baselines(options.get("baselines", ()))}
    return GroupEvaluation(
        folder, [evaluate(member, **options, memo=memo) for member in finished], unfinished
    )
