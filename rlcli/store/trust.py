"""What in a stored run would import code or touch other files, and so needs the caller's consent."""

import copy
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlcli.config import references, secrets
from rlcli.config.sources import Draft, environments_in, named_parts, wrappers_of
from rlcli.errors import InputError, NeedsTrust
from rlcli.store.folder import RunFolder

# Gymnasium's wrappers that only transform data. The rest record files, open windows or import libraries.
_PLAIN_WRAPPERS = re.compile(
    r"(gymnasium\.wrappers\.|rlcli\.wrappers:)?"
    r"(\w+(Observation|Action|Reward)|AtariPreprocessing|TimeLimit|RecordEpisodeStatistics)"
)
_KEY_OF_A_PATH = re.compile(r"file|path|dir(ectory)?$|folder|entry_point|module", re.IGNORECASE)
_PATH_OR_CODE = re.compile(r"[/\\:]|\$\{|^[.~]|\.[A-Za-z]\w*$")


def _paths_in(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from _paths_in(part, f"{key}.{inner}")
    elif isinstance(value, list):
        for part in value:
            yield from _paths_in(part, key)
    elif (
        isinstance(value, str)
        and value != secrets.HIDDEN
        and (_KEY_OF_A_PATH.search(key) or _PATH_OR_CODE.search(value))
    ):
        yield f"{key}: {value}"


def named_by(config: dict[str, Any], *, with_env: bool) -> list[str]:
    """The code, paths and variables in a stored config. Acting needs only the agent's."""
    config = copy.deepcopy(config if with_env else {"agent": config.get("agent")})
    named = [holder[key] for holder, key in named_parts(config) if references.is_reference(holder[key])]
    named = [name for name in named if not _PLAIN_WRAPPERS.fullmatch(name)]  # rlcli's own
    if with_env and config.get("python_path"):
        named.append(f"python_path: {config['python_path']}")
    for holder, key in environments_in(config):
        if isinstance(env := holder[key], dict):
            named += _paths_in(env.get("kwargs"), "env.kwargs")
        for wrapper in wrappers_of(env):
            name = str(wrapper.get("name") if isinstance(wrapper, dict) else wrapper)
            named += [] if _PLAIN_WRAPPERS.fullmatch(name) else [name]
            named += _paths_in(wrapper.get("kwargs"), f"{name}.kwargs") if isinstance(wrapper, dict) else ()
    return list(dict.fromkeys(named))


def _marks(config: dict[str, Any], folder: Path, with_env: bool) -> dict[str, Path]:
    """For each thing named, the file whose presence says that this user has trained with it.

    A file's name holds all that decides what the thing would reach: a module's folder, a relative path's
    place, and the environment that a path or a variable is handed to.
    """
    import platformdirs

    resolved = Draft(copy.deepcopy(config), folder=folder)
    resolved.anchor_paths()
    values, marks = resolved.values, {}
    ids = [
        str(holder[key].get("id") if isinstance(holder[key], dict) else holder[key])
        for holder, key in environments_in(values)
    ]
    for name in named_by(values, with_env=with_env):
        _, is_argument, text = name.partition(": ")
        if is_argument:
            where = [ids, None if secrets.VARIABLE.search(text) else os.path.realpath(text.replace("\0", ""))]
        else:
            where = [None if ".py:" in name else values.get("python_path")]
        digest = hashlib.sha256(json.dumps([name, where]).encode()).hexdigest()
        marks[name] = platformdirs.user_data_path("rlcli") / "trusted" / digest
    return marks


def remember(config: dict[str, Any]) -> None:
    """This user has trained with a config of their own. With no home to write to, nothing is kept."""
    with suppress(OSError):
        for mark in _marks(config, Path(), True).values() if named_by(config, with_env=True) else ():
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()


def unfamiliar(config: dict[str, Any], folder: Path = Path(), *, with_env: bool = True) -> list[str]:
    """What a stored config names that this user has never trained with."""
    if not (named := named_by(config, with_env=with_env)):
        return []
    with suppress(InputError):
        return [name for name, mark in _marks(config, folder, with_env).items() if not os.path.exists(mark)]
    return named


def links_in(folder: Path) -> list[str]:
    """Writing through a symbolic link would reach outside the run's folder."""
    return [f"the link {path} to {path.readlink()}" for path in folder.rglob("*") if path.is_symlink()]


def flag_for(runs: Iterable[RunFolder]) -> list[str]:
    """The flag that a command on these runs will need, if any."""
    with suppress(InputError):  # that command will say why a config cannot be read
        return ["--trust"] if any(unfamiliar(run.config()) for run in runs) else []
    return []


def train_again(folder: RunFolder) -> list[str]:
    """The command that trains a stored run's config afresh."""
    config = str(folder.config_file)
    return ["rlcli", "train", f"./{config}" if config.startswith("-") else config, *flag_for([folder])]


def require(trust: bool, source: Path, named: list[str]) -> None:
    if named and not trust:
        listed = "".join(f"\n  {name}" for name in named)
        raise NeedsTrust(
            f"{source} names code to import, or a path or a variable to use:{listed}\n"
            "If you trust where it came from, pass --trust (in Python, trust=True):"
        )
