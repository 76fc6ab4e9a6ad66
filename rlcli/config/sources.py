"""Where a config's values come from: a file, a preset or a mapping, then the overrides."""

import copy
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from rlcli.config import reader, references, secrets
from rlcli.config.reader import Key
from rlcli.config.schema import Prediction
from rlcli.errors import InputError, suggest

Source = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Iterable[str] | Mapping[str, Any]

_PACKAGE = Path(__file__).parent.parent
_BARE_KEYS = {"env": "id", "agent": "name", "network": "name", "features": "name"}
_OVERRIDE = re.compile(r"[\w.]+=")
_KEY_OF_A_FOLDER = re.compile(r"(path|dir|directory|folder|root)s?$", re.IGNORECASE)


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
    is_stored: bool = False  # it was read from a run or a study, which may be someone else's

    def __post_init__(self) -> None:
        self._hide_secrets()

    def _hide_secrets(self) -> None:
        for holder, key in environments_in(self.values):
            holder[key] = secrets.hidden(holder[key])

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
        self._hide_secrets()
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
            if isinstance(start := self.values.get("start_from"), str | os.PathLike):
                self.values["start_from"] = str(references.absolute(start, folders))
            for holder, key in arguments_in(self.values):
                if (
                    _may_be_a_path(holder[key], key)
                    and (found := references.absolute(holder[key], folders)).exists()
                ):
                    holder[key] = str(found) + os.sep * holder[key].endswith(("/", os.sep))
            if isinstance(agent, dict) and (prediction := Prediction.of(agent)):
                policy = prediction.policy
                if isinstance(policy, str) and policy.lower() in ("random", "none"):
                    agent["policy"] = policy.lower()
                elif isinstance(policy, str | os.PathLike):
                    agent["policy"] = str(references.absolute(policy, folders))
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None


def laid_over(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with only the keys that `changes` names replaced, at every depth."""
    return base | {
        key: laid_over(base[key], new) if isinstance(new, dict) and isinstance(base.get(key), dict) else new
        for key, new in changes.items()
    }


def environments_in(values: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """`env` and `eval.env`, each as its container and its key there."""
    for holder in (values, values.get("eval")):
        if isinstance(holder, dict) and holder.get("env"):
            yield holder, "env"


def named_parts(values: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each place that can name code, as its container and its key there."""

    def name_in(holder: Any, key: Any, bare: str) -> Iterator[tuple[Any, Any]]:
        if isinstance(holder[key], str):
            yield holder, key
        elif isinstance(holder[key], dict) and isinstance(holder[key].get(bare), str):
            yield holder[key], bare

    agent = values.get("agent")
    for holder, key in ((values, "agent"), (agent, "network"), (agent, "features")):
        if isinstance(holder, dict) and key in holder:
            yield from name_in(holder, key, _BARE_KEYS[key])
    for holder, key in environments_in(values):
        if holder is not values and isinstance(holder[key], str):
            holder[key] = {"id": holder[key]}
        yield from name_in(holder, key, "id")
        for index in range(len(wrappers := wrappers_of(holder[key]))):
            yield from name_in(wrappers, index, "name")


def wrappers_of(env: Any) -> list[Any]:
    """An environment's list of wrappers, with the short form `Name: {key: value}` spelt out in place."""
    if not (isinstance(env, dict) and isinstance(wrappers := env.get("wrappers"), list)):
        return []
    for index, wrapper in enumerate(wrappers):
        if isinstance(wrapper, dict) and len(wrapper) == 1 and not wrapper.keys() & {"name", "kwargs"}:
            [(name, kwargs)] = wrapper.items()
            wrappers[index] = {"name": name, "kwargs": kwargs}
    return wrappers


def arguments_in(values: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each text in the kwargs of an environment or a wrapper, as its container and its key there."""

    def texts(holder: Any) -> Iterator[tuple[Any, Any]]:
        for key in (
            holder if isinstance(holder, dict) else range(len(holder) if isinstance(holder, list) else 0)
        ):
            if isinstance(holder[key], os.PathLike):
                holder[key] = os.fsdecode(holder[key])
            yield from [(holder, key)] if isinstance(holder[key], str) else texts(holder[key])

    for holder, key in environments_in(values):
        for owner in (holder[key], *wrappers_of(holder[key])):
            yield from texts(owner.get("kwargs") if isinstance(owner, dict) else None)


def _may_be_a_path(text: str, key: object) -> bool:
    """A bare word is not, even if a file has that name: `split: train` may lie beside a folder `train`."""
    looks_so = re.search(r"[/\\]|\.[A-Za-z]\w*$", text) or _KEY_OF_A_FOLDER.search(str(key))
    return bool(looks_so and re.search(r"\w", text)) and text.isprintable() and len(text) < 250


def without_places(value: Any) -> Any:
    """`value` with each path as its last part and each secret blank, since moving those changes nothing."""
    if isinstance(value, dict):
        return {key: without_places(part) for key, part in secrets.hidden(value).items()}
    if isinstance(value, list):
        return list(map(without_places, value))
    if not isinstance(value, str):
        return value
    is_path = references.is_absolute(value) or re.search(r"\.(py:\w|[A-Za-z]\w*$)", value)
    return (
        secrets.HIDDEN
        if secrets.VARIABLE.search(value)
        else PureWindowsPath(value).name
        if is_path
        else str(value)
    )


def data_files(values: dict[str, Any]) -> list[Path]:
    """The files and folders that a resolved config's kwargs name."""
    named = (holder[key] for holder, key in arguments_in(values))
    return [
        Path(text)
        for text in named
        if references.is_absolute(text) and os.path.exists(references.located(text))
    ]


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
    """A `KEY=VALUE` word in place of a file is the first override of an empty config."""
    if isinstance(source, Mapping):
        draft = Draft(copy.deepcopy(dict(source)))
    elif isinstance(source, str) and _OVERRIDE.match(source) and not os.path.isfile(source):
        draft = Draft({}, origin="The command line")
        draft.override([source])
    else:
        path = _find_file(source)
        values, lines = reader.read(path)
        if not isinstance(values, dict):
            raise InputError(f"{path} should hold lines such as 'env: CartPole-v1' and 'agent: dqn'.")
        places = {key: f"{path}, line {line}" for key, line in lines.items()}
        draft = Draft(values, path.stem, path.parent, str(path), places)
    draft.override(overrides)
    return draft
