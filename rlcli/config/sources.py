"""Where a config's values come from: a file, a preset or a mapping, then the overrides."""

import copy
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlcli.config import reader, references
from rlcli.config.reader import Key
from rlcli.errors import InputError, suggest

Source = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Iterable[str] | Mapping[str, Any]

_PACKAGE = Path(__file__).parent.parent
_BARE_KEYS = {"env": "id", "agent": "name", "network": "name", "features": "name"}


def presets() -> dict[str, Path]:
    """A wheel carries them inside the package; a checkout has them in configs/."""
    folder = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


@dataclass
class Draft:
    """A config's plain values before validation, and where each was written."""

    values: dict[str, Any]
    label: str = ""  # the file's stem, to name the run
    folder: Path = field(default_factory=Path)
    origin: str = "config"
    places: dict[Key, str] = field(default_factory=dict)

    def place(self, key: Key) -> str:
        """The file and line, or the override, that set `key` or the nearest mapping around it."""
        while key and key not in self.places:
            key = key[:-1]
        return self.places.get(key, self.origin)

    def override(self, overrides: Overrides) -> list[str]:
        """Apply `KEY=VALUE` words, or a mapping of dotted keys. Returns the keys."""
        overrides = [overrides] if isinstance(overrides, str) else overrides
        pairs = list(overrides.items() if isinstance(overrides, Mapping) else map(parse_override, overrides))
        for dotted, value in pairs:
            self._set(dotted, copy.deepcopy(value))
        return [dotted for dotted, _ in pairs]

    def _set(self, dotted: str, value: Any) -> None:
        *parents, last = key = tuple(dotted.split("."))
        mapping = self.values
        for depth, name in enumerate(parents, start=1):
            inner = mapping.get(name)
            if isinstance(inner, list):
                raise InputError(f"Override {dotted}: '{name}' is a list. Give it whole, as {name}=[...].")
            if inner is None:
                inner, self.places[key[:depth]] = {}, "override"
            elif not isinstance(inner, dict):  # a bare name, or a constant in place of a schedule
                inner = {_BARE_KEYS[name]: inner} if name in _BARE_KEYS else {"start": inner, "end": inner}
            mapping[name] = mapping = dict(inner)  # a copy, since a YAML alias may share it
        if last == "fraction" and {"start", "end"} <= mapping.keys():
            mapping.pop("steps", None)
        mapping[last] = value
        self.places = {known: place for known, place in self.places.items() if known[: len(key)] != key}
        self.places[key] = "override"

    def anchor_paths(self) -> None:
        """Make the paths absolute, so that a stored run finds its code from any folder."""
        folders, agent = [self.folder, Path()], self.values.get("agent")
        try:
            for holder, key in named_parts(self.values):
                if references.is_reference(holder[key]):
                    holder[key], home = references.anchor(holder[key], folders)
                    if home and not self.values.get("python_path"):
                        self.values["python_path"] = str(home)
            if isinstance(path := self.values.get("python_path"), str):
                self.values["python_path"] = str(references.absolute(path, [self.folder]))
            policy = agent.get("policy") if isinstance(agent, dict) else None
            if isinstance(policy, str) and policy.lower() in ("random", "none"):
                self.values["agent"]["policy"] = policy.lower()
            elif isinstance(policy, str | os.PathLike):
                self.values["agent"]["policy"] = str(references.absolute(policy, folders))
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None


def named_parts(values: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each place that can name code, as its container and its key there."""

    def name_in(holder: Any, key: Any, bare: str) -> Iterator[tuple[Any, Any]]:
        if isinstance(holder[key], str):
            yield holder, key
        elif isinstance(holder[key], dict) and isinstance(holder[key].get(bare), str):
            yield holder[key], bare

    env, agent = values.get("env"), values.get("agent")
    for holder, keys in ((values, ("env", "agent")), (agent, ("network", "features"))):
        for key in keys:
            if isinstance(holder, dict) and key in holder:
                yield from name_in(holder, key, _BARE_KEYS[key])
    if isinstance(env, dict) and isinstance(wrappers := env.get("wrappers"), list):
        for index, wrapper in enumerate(wrappers):
            if isinstance(wrapper, dict) and len(wrapper) == 1 and not wrapper.keys() & {"name", "kwargs"}:
                [(name, kwargs)] = wrapper.items()  # the short form, `Name: {key: value}`
                wrappers[index] = {"name": name, "kwargs": kwargs}
            yield from name_in(wrappers, index, "name")


def parse_override(word: str) -> tuple[str, Any]:
    dotted, equals, text = word.partition("=")
    if not equals or not all(dotted.strip().split(".")):
        raise InputError(f"'{word}' is not an override. Write KEY=VALUE without spaces, as in agent.lr=3e-4.")
    return dotted.strip(), reader.parse(text, f"Override {dotted}")[0]


def _find_file(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    name = path.name.removesuffix(".yaml").lower().replace("-", "_")
    if name in presets() and path.parent.as_posix() in (".", "configs"):
        return presets()[name]
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, not a config. To continue a run, use `rlcli resume`.")
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*.y*ml"))
    raise InputError(
        f"'{source}' is neither a file nor a preset. {suggest(source, [*neighbours, *presets()])}"
    )


def draft_from(source: Source, overrides: Overrides = ()) -> Draft:
    if isinstance(source, Mapping):
        draft = Draft(copy.deepcopy(dict(source)))
    else:
        path = _find_file(source)
        values, lines = reader.read(path)
        if not isinstance(values, dict):
            raise InputError(f"{path} should hold lines such as 'env: CartPole-v1' and 'agent: dqn'.")
        places = {key: f"{path}, line {line}" for key, line in lines.items()}
        draft = Draft(values, path.stem, path.parent, str(path), places)
    draft.override(overrides)
    return draft
