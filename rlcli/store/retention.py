"""Which checkpoints a run keeps, and which one a path means."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlcli.errors import DamagedFile, InputError
from rlcli.state import State
from rlcli.store import checkpoints
from rlcli.store.checkpoints import SUFFIX, Checkpoint
from rlcli.store.files import PARTIAL
from rlcli.store.folder import RunFolder, find_runs
from rlcli.store.trust import train_again
from rlcli.text import command_line

_RESUME_STATES_KEPT = 2  # the newest, and one to fall back on


def step_file(folder: Path, step: int) -> Path:
    return folder / f"step-{step:010d}{SUFFIX}"


def by_step(folder: Path) -> dict[int, Path]:
    """The files named for a step, oldest first."""
    named = ((re.fullmatch(r"step-(\d+)", path.stem), path) for path in folder.glob(f"step-*{SUFFIX}"))
    return dict(sorted((int(match[1]), path) for match, path in named if match))


def find_policy(path: Path, best: bool = False) -> Path:
    """A checkpoint file itself, or a run's final policy: its latest, if it has not finished."""
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {path}. `rlcli list` shows the runs.")
    if not path.is_dir():
        if best:
            raise InputError(f"--best picks from a run's folder, but {path} is a file.")
        return path
    folder = RunFolder(path.parent if path.name == "checkpoints" else path)
    if not (folder.record_file.exists() or folder.checkpoints.is_dir()):
        advice = "".join(f" Name one of its runs, such as {run.path}." for run in find_runs(path)[:1])
        raise InputError(f"{path} is not the folder of one run: it has no run.json.{advice}")
    choices = (
        [folder.best_checkpoint] if best else [*by_step(folder.checkpoints).values(), folder.final_checkpoint]
    )
    if not (present := list(filter(Path.exists, choices))):
        raise InputError(f"{path} has no {'best ' * best}checkpoint yet. Continue it with `rlcli resume`.")
    return present[-1]


def policy_for_seed(path: Path, seed: int) -> Path:
    """`find_policy`, where a group gives its run of the same seed or, lacking that, its runs in turn."""
    members = [run.path for run in find_runs(path) if run.path.parent == path]
    same = [member for member in members if member.name == f"seed-{seed}"]
    return find_policy(same[0] if same else members[seed % len(members)] if members else path)


def how_to_restart(folder: RunFolder) -> str:
    return f"To start again in a new folder, run: {command_line(train_again(folder))}"


class CheckpointKeeper:
    """Saves a live run's checkpoints. An old file goes only once its successor is whole."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._blocks: dict[int, frozenset[str]] = {}  # those of each resume state known to be whole

    def save_policy(self, path: Path, header: dict[str, Any], state: State, keep: int) -> None:
        path.parent.mkdir(exist_ok=True)
        checkpoints.save(path, header, state)
        for old in list(by_step(path.parent).values())[:-keep]:
            old.unlink()

    def save_resume_state(self, step: int, header: dict[str, Any], state: State) -> None:
        self.folder.resume_states.mkdir(exist_ok=True)
        path = step_file(self.folder.resume_states, step)
        again = step in self._blocks
        self._blocks[step] = checkpoints.save(path, header, state, reuse=self._needed())
        self._blocks = dict(sorted(self._blocks.items())[-_RESUME_STATES_KEPT:])
        if not again:  # or a run that is stopped as soon as it resumes would lose its fallback
            self._sweep()

    def _needed(self) -> frozenset[str]:
        return frozenset().union(*self._blocks.values())

    def _sweep(self) -> None:
        """Remove the resume states that are not in `_blocks`, and the blocks that only they used."""
        for step, path in by_step(self.folder.resume_states).items():
            if step not in self._blocks:
                path.unlink()
        needed = self._needed()
        for block in (self.folder.resume_states / "blocks").glob(f"*{SUFFIX}"):
            if block.stem not in needed:
                block.unlink()

    def latest_whole_state(self, notice: Callable[[str], None]) -> Checkpoint | None:
        """The newest resume state that verifies. None if the run never saved one."""
        damage = []
        for path in reversed(by_step(self.folder.resume_states).values()):
            try:
                found = checkpoints.load(path)
                if "learning" not in found.state:
                    raise DamagedFile(f"{path} holds only a policy, not a resume state.")
            except DamagedFile as error:
                damage.append(str(error))
                continue
            for cause in damage:
                notice(f"{cause} Falling back to the previous checkpoint, {path.name}.")
            return found
        if damage:
            advice = how_to_restart(self.folder)
            raise DamagedFile("\n".join([*dict.fromkeys(damage), f"No whole checkpoint is left. {advice}"]))
        return None

    def rewind(self, step: int, restored: Checkpoint | None) -> None:
        """Drop what was saved after `step`, or half saved, since the run goes on from there."""
        folder = self.folder
        for partial in folder.path.rglob(f".*{PARTIAL}"):
            partial.unlink()
        with suppress(InputError, KeyError):  # if there is a final policy, it is final no longer
            reached = int(checkpoints.load(folder.final_checkpoint).header["steps"])
            folder.final_checkpoint.replace(step_file(folder.checkpoints, reached))
        folder.final_checkpoint.unlink(missing_ok=True)
        for later, path in [*by_step(folder.checkpoints).items(), *by_step(folder.resume_states).items()]:
            if later > step:
                path.unlink()
        self._blocks = {step: restored.blocks} if restored else {}
