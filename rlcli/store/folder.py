"""A run's folder: where each thing lives, and reading it without importing anything that it names."""

import itertools
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from rlcli.config import reader
from rlcli.errors import DamagedFile, InputError
from rlcli.store.files import write_text
from rlcli.store.locks import is_locked

FORMAT = 2
RUNS = Path("runs")
TRIALS, FRESH = "trials", "fresh-seeds"  # the folders of a study

Status = Literal["pending", "running", "finished", "interrupted", "failed", "killed"]
StopReason = Literal["steps", "seconds", "return", "patience"]


class RunRecord(BaseModel):
    """run.json: where a run came from and how far it got."""

    format: int = FORMAT
    status: Status = "pending"
    error: str | None = None
    command: str = ""
    created: str = ""
    versions: dict[str, str] = {}
    git_commit: str | None = None
    device: str = ""
    engine: str = ""
    threads: int = 1
    single_copy: bool = False  # the environment allows one at a time
    threshold: float | None = None
    steps: int = 0
    updates: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    mean_return: float | None = None
    returns: list[float] = []
    value_error: float | None = None
    best_return: float | None = None
    best_step: int | None = None
    started_from: dict[str, str | int] | None = None  # the checkpoint, agent and steps of a warm start
    stopped_by: StopReason | None = None
    pace: list[list[int]] = []  # under a time budget: [at this step, the total that the run expected]
    random_return: float | None = None
    train_return: float | None = None  # with eval.env: the final policy on the training environment
    diagnosis: list[str] = []
    actions: Literal["greedy", "sampled"] = "greedy"  # how the final policy was scored
    cap: int | None = None  # where an evaluation episode stopped, if there was no time limit
    capped: int = 0  # the final evaluation's episodes that reached it
    # A digest of each file of the user's, by its name. Comments and folders do not count.
    task_files: dict[str, str] = {}  # the environment's code and data
    agent_files: dict[str, str] = {}  # the code of the agent, network or features


def check_format(version: object, path: Path) -> None:
    if not isinstance(version, int) or version < 1:
        raise DamagedFile(f"{path} has no valid rlcli format version.")
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, but this rlcli reads up to {FORMAT}. Upgrade rlcli.")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def final_checkpoint(self) -> Path:
        return self.checkpoints / "final.safetensors"

    @property
    def best_checkpoint(self) -> Path:
        return self.checkpoints / "best.safetensors"

    @property
    def resume_states(self) -> Path:
        return self.path / "resume"

    def config(self) -> dict[str, Any]:
        """The resolved config as plain values."""
        config, _ = reader.read(self.config_file)
        if not isinstance(config, dict) or not all(isinstance(config.get(k), dict) for k in ("env", "agent")):
            raise DamagedFile(f"{self.config_file} is not a run's resolved config.")
        return config

    def record(self) -> RunRecord:
        """run.json. A run marked as running whose process is gone reads as killed."""
        try:
            fields = json.loads(self.record_file.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise DamagedFile(f"Cannot read {self.record_file}: {error}") from None
        check_format(fields.get("format") if isinstance(fields, dict) else None, self.record_file)
        try:
            record = RunRecord.model_validate(fields)
        except ValidationError as error:
            raise DamagedFile(f"{self.record_file} has a bad '{error.errors()[0]['loc'][0]}'.") from None
        if record.status == "running" and not self.is_live():
            record.status = "killed"
        return record

    def write_record(self, record: RunRecord) -> None:
        write_text(self.record_file, json.dumps(record.model_dump(), indent=2) + "\n")

    def metrics(self) -> list[dict[str, float]]:
        """One row per logged step. A last line that a crash cut short is left out."""
        if not self.metrics_file.exists():
            return []
        rows = []
        for number, line in enumerate(self.metrics_file.read_bytes().split(b"\n")[:-1], start=1):
            try:
                row = json.loads(line)
                whole = "step" in row and set(map(type, row.values())) <= {int, float}
            except (ValueError, TypeError, AttributeError, RecursionError):
                whole = False
            if not whole:
                raise DamagedFile(
                    f"{self.metrics_file}, line {number}: not a row of metrics. Delete that line."
                )
            rows.append(row)
        return rows

    def is_live(self) -> bool:
        return is_locked(self.path)


def claim_folder(out: Path | str | None, label: str) -> Path:
    """Create `out`, or a new folder under runs/ named for `label`. Never reuses one that holds anything."""
    try:
        if out is not None:
            path = Path(os.path.expanduser(out))
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise FileExistsError
            (path / ".lock").touch(exist_ok=False)  # of two processes given one --out, one wins
            return path
        RUNS.mkdir(exist_ok=True)
        stem = re.sub(r"[^\w.-]+", "-", label).strip("-.")[:60] + time.strftime("-%Y%m%d-%H%M%S")
        for attempt in itertools.count(1):
            path = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir()
                break
            except FileExistsError:
                continue
        return path
    except FileExistsError:
        raise InputError(
            f"{out or RUNS} already exists, and rlcli never overwrites. "
            "Name another folder with --out, or continue a run with `rlcli resume`."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot create {out or RUNS}: {error.strerror}.") from None


def find_runs(path: Path) -> list[RunFolder]:
    """The run at `path`, or every run below it (a group or a sweep), in natural order."""

    def natural(name: str) -> list[str | int]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

    found = []
    for parent, folders, files in os.walk(path):
        folders.sort(key=natural)
        if "run.json" in files:
            found.append(RunFolder(Path(parent)))
            folders.clear()
    return found
