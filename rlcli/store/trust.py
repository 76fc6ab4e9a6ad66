"""What in a stored run would import code or touch other files, and so needs the caller's consent."""

import copy
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlcli.config import references
from rlcli.config.sources import named_parts
from rlcli.errors import InputError, NeedsTrust
from rlcli.store.folder import RunFolder

# Gymnasium's wrappers that only transform data. The rest record files, open windows or import libraries.
_PLAIN_WRAPPERS = re.compile(
    r"(gymnasium\.wrappers\.)?"
    r"(\w+(Observation|Action|Reward)|AtariPreprocessing|TimeLimit|RecordEpisodeStatistics)"
)
_KEY_OF_A_PATH = re.compile(r"file|path|dir(ectory)?$|folder|entry_point|module", re.IGNORECASE)
_PATH_OR_CODE = re.compile(r"[/\\:]|^[.~]|\.[A-Za-z]\w*$")


def _paths_in(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from _paths_in(part, f"{key}.{inner}")
    elif isinstance(value, list):
        for part in value:
            yield from _paths_in(part, key)
    elif isinstance(value, str) and (_KEY_OF_A_PATH.search(key) or _PATH_OR_CODE.search(value)):
        yield f"{key}: {value}"


def named_by(config: dict[str, Any], *, with_env: bool) -> list[str]:
    """The code and paths in a stored config. Acting needs only the agent's, not the environment's."""
    config = copy.deepcopy(config if with_env else {"agent": config.get("agent")})
    named = [holder[key] for holder, key in named_parts(config) if references.is_reference(holder[key])]
    if with_env and config.get("python_path"):
        named.append(f"python_path: {config['python_path']}")
    if isinstance(env := config.get("env"), dict):
        named += _paths_in(env.get("kwargs"), "env.kwargs")
        for wrapper in env["wrappers"] if isinstance(env.get("wrappers"), list) else ():
            name = str(wrapper.get("name") if isinstance(wrapper, dict) else wrapper)
            named += [] if _PLAIN_WRAPPERS.fullmatch(name) else [name]
            named += _paths_in(wrapper.get("kwargs"), f"{name}.kwargs") if isinstance(wrapper, dict) else ()
    return list(dict.fromkeys(named))


def links_in(folder: Path) -> list[str]:
    """Writing through a symbolic link would reach outside the run's folder."""
    return [f"the link {path} to {path.readlink()}" for path in folder.rglob("*") if path.is_symlink()]


def flag_for(runs: Iterable[RunFolder]) -> list[str]:
    """The flag that a command on these runs will need, if any."""
    with suppress(InputError):  # that command will say why a config cannot be read
        return ["--trust"] if any(named_by(run.config(), with_env=True) for run in runs) else []
    return []


def train_again(folder: RunFolder) -> list[str]:
    """The command that trains a stored run's config afresh."""
    config = str(folder.config_file)
    return ["rlcli", "train", f"./{config}" if config.startswith("-") else config, *flag_for([folder])]


def require(trust: bool, source: Path, named: list[str]) -> None:
    if named and not trust:
        listed = "".join(f"\n  {name}" for name in named)
        raise NeedsTrust(
            f"{source} names code to import or a path to use:{listed}\n"
            "If you trust where it came from, pass --trust (in Python, trust=True):"
        )
