"""The folder of a group, a sweep or a study: ordinary runs below an experiment.json that says which."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from rlcli.errors import DamagedFile, InputError
from rlcli.store.files import write_text
from rlcli.store.folder import FORMAT, RunFolder, check_format
from rlcli.store.locks import locked

MARKER = "experiment.json"
MOST_RUNS = 100_000

Kind = Literal["group", "sweep", "study"]


class Marker(BaseModel):
    format: int = FORMAT
    kind: Kind


class GroupMarker(Marker):
    changes: dict[str, Any] = {}  # what a resume asked of every seed, until each has taken it up


Stored = TypeVar("Stored", bound=Marker)


def is_experiment(path: Path) -> bool:
    return os.path.isfile(path / MARKER)


def write_marker(folder: Path, marker: Marker) -> None:
    write_text(folder / MARKER, json.dumps(marker.model_dump(), indent=2) + "\n")


def read_marker(folder: Path, schema: type[Stored]) -> Stored:
    file = folder / MARKER
    try:
        fields = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedFile(f"Cannot read {file}: {error}") from None
    check_format(fields.get("format") if isinstance(fields, dict) else None, file)
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))} {first['msg'].removeprefix('Value error, ')}"
        raise DamagedFile(f"{file} is damaged: {problem.strip()}.") from None


def kind_of(folder: Path) -> Kind:
    return read_marker(folder, Marker).kind


def is_live(folder: Path) -> bool:
    return RunFolder(folder).is_live()


def require_idle_around(path: Path) -> None:
    """A live experiment owns its runs, those that it has not reached yet included."""
    around = [*path.resolve().parents, *(file.parent for file in path.glob(f"*/**/{MARKER}"))]
    for folder in filter(is_experiment, around):
        if is_live(folder):
            raise InputError(f"{folder} is in use by another rlcli process. Wait for it, or stop it.")


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    with locked(folder):
        require_idle_around(folder)
        yield
