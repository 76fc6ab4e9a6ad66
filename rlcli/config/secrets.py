"""Keys and passwords in `kwargs`: used to make the environment, but never stored or shown."""

import os
import re
from collections.abc import Iterator
from typing import Any

from rlcli.errors import InputError

HIDDEN = "<secret>"
VARIABLE = re.compile(r"\$\{(\w+)\}")

_KEY = re.compile(
    r"((api|access|secret|private|licen[cs]e|auth)[_-]?key|token|password|passwd|passphrase|secret"
    r"|credentials?|authorization)$",
    re.IGNORECASE,
)
_IN_A_URL = re.compile(r"://[^/\s]*:[^/\s{}]+@|[?&]\w*(key|token|password|secret)=(?!\$\{)", re.IGNORECASE)
_SHORTEST_SCRUBBED = 4  # a shorter one would match ordinary text
_SHORTEST_SUSPECT = 8  # of a variable's value under any name; a year is no secret
_known: set[str] = set()  # every secret that this process has met


class Secret(str):
    """Reads as `HIDDEN` wherever it is written. Only `revealed` gives its value."""

    value: Any

    def __new__(cls, value: Any) -> "Secret":
        secret = super().__new__(cls, HIDDEN)
        secret.value = value
        _known.add(str(value))
        return secret

    def __reduce__(self) -> tuple[Any, ...]:
        return Secret, (self.value,)


def hidden(value: Any, key: str = "") -> Any:
    """`value`, found under `key`, with each literal secret in it wrapped."""
    if isinstance(value, dict):
        return {name: hidden(part, str(name)) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [hidden(part, key) for part in value]
    if isinstance(value, str):
        is_literal = value not in ("", HIDDEN) and not VARIABLE.search(value)
        return Secret(value) if (is_literal and _KEY.search(key)) or _IN_A_URL.search(value) else value
    is_pin = type(value) is int and _KEY.search(key) and not key.lower().endswith("token")  # as in pad_token
    return Secret(value) if is_pin else value


def revealed(value: Any, key: str) -> Any:
    """`value` as the environment takes it: with its secrets, and each `${NAME}` read from the process."""
    if isinstance(value, dict):
        return {name: revealed(part, f"{key}.{name}") for name, part in value.items()}
    if isinstance(value, list):
        return [revealed(part, key) for part in value]
    if isinstance(value, Secret):
        _known.add(str(plain := revealed(value.value, key)))
        return plain
    if not isinstance(value, str):
        return value
    if value == HIDDEN:
        how = "in the whole list of wrappers" if ".wrappers." in key else f"as {key}=VALUE"
        raise InputError(
            f"{key} is a secret, so it was not stored. Give it again, {how}. "
            "A value of ${NAME} reads it from the environment variable NAME."
        )

    def read(variable: re.Match[str]) -> str:
        if (text := os.environ.get(variable[1])) is None:
            raise InputError(f"{key} reads the environment variable {variable[1]}, which is not set.")
        is_named_so = any(_KEY.search(name) or name.lower().endswith("key") for name in (key, variable[1]))
        if is_named_so or (len(text) >= _SHORTEST_SUSPECT and not os.path.exists(text)):
            _known.add(text)
        return text

    return VARIABLE.sub(read, value)


def held_in(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The overrides that give back the secrets in a config's values."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from held_in(part, f"{key}.{name}" if key else name)
    elif isinstance(value, Secret) or (isinstance(value, list) and any(any(held_in(p)) for p in value)):
        yield key, value


def scrubbed(text: str) -> str:
    """`text`, such as a command or an exception's message, without any secret."""
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SCRUBBED:
            text = text.replace(secret, HIDDEN)
    key, equals, value = text.partition("=")
    return f"{key}={HIDDEN}" if equals and _KEY.search(key) and not VARIABLE.search(value) else text
