"""The settings that a sweep or a study varies: reading them from words, and naming them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rlcli import text
from rlcli.config import reader
from rlcli.config.sources import parse_override
from rlcli.errors import InputError


def parse_choices(word: str) -> tuple[str, list[Any]]:
    """`KEY=A,B` as the key and its values. Commas inside brackets or quotes do not separate."""
    key, equals, listed = word.partition("=")
    key, _ = parse_override(key + equals)
    return key, reader.parse(f"[{listed}]", f"Override {key}")[0] or [None]


def require_variable(key: str) -> None:
    if key == "seed":
        raise InputError("The seed is not a setting to vary. --seeds N trains each setting on N seeds.")


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each key without its section, unless two would then be the same."""
    short = {key: re.sub(r"^(agent\.network|agent|env\.kwargs)\.(?!name$)", "", key) for key in keys}
    uses = Counter(short.values())
    return {key: name if uses[name] == 1 else key for key, name in short.items()}


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as they would be typed, for people to read."""
    return " ".join(f"{name}={text.setting(settings[key])}" for key, name in short_keys(settings).items())
