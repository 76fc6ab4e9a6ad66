"""Keeping the seeds of a group on one budget and one way of scoring, however often it is stopped."""

import copy
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.config.sources import Draft
from rlcli.experiments.folders import GroupMarker, is_experiment, kind_of, read_marker, write_marker
from rlcli.store.folder import RunFolder

Changes = dict[str, Any]  # by dotted key

_KEPT = re.compile(r"steps|eval\.(?!env$)\w+")  # these change a score, and can hold no code or secret


def _kept(changes: Mapping[str, Any]) -> Changes:
    return {key: value for key, value in changes.items() if _KEPT.fullmatch(key)}


def stored_changes(group: Path) -> Changes:
    return _kept(read_marker(group, GroupMarker).changes) if is_experiment(group) else {}


def store_changes(group: Path, changes: Mapping[str, Any]) -> None:
    if is_experiment(group) and (kept := _kept(changes)) != stored_changes(group):
        plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in kept.items()}
        write_marker(group, GroupMarker(kind=kind_of(group), changes=plain))


def _behind(group: Path, members: list[RunFolder]) -> Iterator[tuple[RunFolder, Changes]]:
    changes = stored_changes(group)
    if changes or len({member.record().steps for member in members}) > 1:  # parsing configs is dear
        configs = {member: member.config() for member in members}
        budgets = [steps for config in configs.values() if isinstance(steps := config.get("steps"), int)]
        changes = ({"steps": max(budgets)} if budgets else {}) | changes
        for member, config in configs.items():
            (changed := Draft(copy.deepcopy(config))).override(changes)
            if changed.values != config:
                yield member, changes


def owed_changes(members: Iterable[RunFolder]) -> dict[RunFolder, Changes]:
    """The runs that lag behind their group, with the overrides that would bring each level."""
    groups = itertools.groupby(members, lambda member: member.path.parent)
    return dict(
        pair for group, seeds in groups if is_experiment(group) for pair in _behind(group, list(seeds))
    )
