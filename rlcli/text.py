"""Numbers, lists and users' text, as every kind of output writes them."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

MISSING = "-"

_CONTROL_CODES = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plain(text: object) -> str:
    """`text` with control codes and undecodable bytes spelt out, so that a terminal does not obey it."""
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], str(text))


def printable(text: object) -> str:
    """`plain`, on one line."""
    return plain(text).replace("\n", "\\n")


def command_line(words: Sequence[str]) -> str:
    """A command to paste into this system's shell. cmd.exe knows no single quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    quoted = (subprocess.list2cmdline([word]) for word in words)
    return " ".join(
        f'"{word}"' if re.search(r"[&|<>^()]", word) and word[0] != '"' else word for word in quoted
    )


def number(value: float | None) -> str:
    """About four significant digits, with an exponent only at the extremes."""
    if value is None:
        return MISSING
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{4 if abs(value) >= 10 else 3}g}"


def span(interval: tuple[float, float] | None) -> str:
    return MISSING if interval is None else f"{number(interval[0])} to {number(interval[1])}"


def probability(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def setting(value: object) -> str:
    """A config value as it could be typed in an override."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{printable(key)}: {setting(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(setting, value)) + "]"
    return printable(value) if isinstance(value, str) else json.dumps(value)


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def listing(names: Sequence[str], limit: int = 4) -> str:
    """'a', 'a and b', 'a, b and c', or 'a, b, c and 5 more'."""
    shown = list(names) if len(names) <= limit else [*names[: limit - 1], f"{len(names) - limit + 1} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def shorten(text: str, width: int) -> str:
    """`text` without its middle if it is too long, since names differ most at their ends."""
    half = (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
