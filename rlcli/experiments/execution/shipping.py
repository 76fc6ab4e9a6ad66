"""Files as bytes, to carry a run and the user's code to a machine that shares no disk, and the run back."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rlcli.config import references
from rlcli.config.schema import Prediction
from rlcli.config.sources import data_files, named_parts
from rlcli.errors import InputError
from rlcli.store.files import replacing
from rlcli.store.folder import find_runs
from rlcli.store.retention import find_policy

Files = dict[str, bytes]  # by relative path, with forward slashes

_LARGEST_DATA_FILE = 1_000_000
_MOST_CODE_BYTES = 100_000_000
_MOST_DATA_BYTES = 1_000_000_000  # in one file or folder. A larger one is read at the same path on the node


def pack_run(folder: Path) -> Files:
    """Hidden files are locks and half-written files."""
    found = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def _inside(folder: Path, name: str) -> Path:
    if Path(name).anchor or ".." in Path(name).parts:
        raise InputError(f"The cluster sent a file, {name}, that lies outside its run.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        _inside(folder, name).write_bytes(content)


def update_run(folder: Path, files: Files) -> None:
    """Make the run in `folder` equal `files`, in an order that a crash cannot turn into a broken run."""
    stale = {path for path in folder.rglob("[!.]*") if path.is_file()}
    for name in sorted(files, key=lambda name: (name == "run.json", name.startswith("resume/step-"))):
        stale.discard(path := _inside(folder, name))
        with replacing(path) as partial:
            partial.write_bytes(files[name])
    for path in stale:
        path.unlink()


def _code_in(folder: Path) -> Iterator[Path]:
    """Python files, and the small files among them: in `folder`, and in each folder of code below it."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        in_package = any((above / "__init__.py").exists() for above in (here, *here.parents[:1]))
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__")) and (in_package or any((here / name).glob("*.py")))
        ]
        for path in (here / name for name in files if not name.startswith(".")):
            if path.is_file() and (path.suffix == ".py" or path.stat().st_size <= _LARGEST_DATA_FILE):
                yield path


def _data_at(path: Path) -> list[Path]:
    """The file, or all the files in the folder; or none, if they are too much to send."""
    files, size = [], 0
    for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
        files.append(file)
        if (size := size + file.stat().st_size) > _MOST_DATA_BYTES:
            return []
    return files


class Named(NamedTuple):
    """What a resolved config names on this machine."""

    code: frozenset[Path]  # folders
    data: frozenset[Path]
    policies: frozenset[Path]  # that a prediction follows, or that training starts from


def named_paths(config: dict[str, Any]) -> Named:
    names = (holder[key] for holder, key in named_parts(config))
    sources = (references.split(name)[0] for name in names if references.is_reference(name))
    folders = {Path(source).parent for source in sources if source.endswith(".py")}
    folders |= {Path(config["python_path"])} if config.get("python_path") else set()
    prediction = Prediction.of(config["agent"])
    policies = {
        Path(path) for path in (prediction and prediction.checkpoint, config.get("start_from")) if path
    }
    return Named(frozenset(folders), frozenset(data_files(config)), frozenset(policies))


def pack_named(folders: frozenset[Path], data: frozenset[Path], policies: frozenset[Path]) -> Files:
    """What `named_paths` found, by absolute path less its root, as `references.located` expects it."""
    paths = {path for folder in folders for path in _code_in(folder)}
    if (size := sum(path.stat().st_size for path in paths)) > _MOST_CODE_BYTES:
        raise InputError(
            f"The code in {', '.join(map(str, folders))} is {size / 1e6:,.0f} MB, too much to send to the "
            "cluster. Put the environment in a folder of its own, or install it on the nodes."
        )
    paths |= {file for path in data for file in _data_at(path)}
    for policy in filter(Path.exists, policies):  # a checkpoint, a run, or a group of them
        runs = find_runs(policy)
        paths |= {find_policy(run.path) for run in runs} | {run.record_file for run in runs} or {
            find_policy(policy)
        }
    return {"/".join(path.parts[1:]): path.read_bytes() for path in paths}
