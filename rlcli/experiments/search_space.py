"""A search space: for each dotted key, a range or a list of choices."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rlcli.config import reader
from rlcli.errors import InputError
from rlcli.experiments.varied_settings import parse_choices, require_variable

SpaceSource = str | os.PathLike[str] | Mapping[str, Any]

_DEFAULTS = Path(__file__).with_name("search_defaults.yaml")
_NUMBER = r"\s*([-+]?\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_LOG_RATIO = 10
_DIGITS = 3  # significant, of a sampled number


class Range(BaseModel):
    """Whole numbers if both ends are. By default a range that spans a factor of ten is logarithmic."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)
    low: int | float
    high: int | float
    log: bool | None = None

    @model_validator(mode="after")
    def _settle(self) -> Self:
        if self.low >= self.high:
            raise ValueError("the low end must be below the high end")
        if self.log is None:
            self.log = self.low > 0 and self.high / self.low > _LOG_RATIO - 1e-9
        if self.log and self.low <= 0:
            raise ValueError("a logarithmic range must be above 0")
        return self

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def rounded(self, value: float) -> float:
        """As many digits as a config is worth, and more only in a narrow range."""
        short = float(f"{value:.{_DIGITS}g}")
        close = abs(short - value) <= (self.high - self.low) / 100 and self.low <= short <= self.high
        return short if close and not self.whole else value


Dimension = Range | list[Any]
Space = dict[str, Dimension]


def _dimension(key: str, given: Any) -> Dimension:
    require_variable(key)
    if isinstance(given, list | tuple) and given:
        return list(given)
    if isinstance(given, str) and (ends := _RANGE.fullmatch(given)):
        given = dict(zip(("low", "high"), reader.parse(f"[{ends[1]}, {ends[2]}]", key)[0], strict=True))
    problem = "should be LOW..HIGH, a list of choices, or {low, high, log}"
    try:
        return Range.model_validate(given)
    except ValidationError as error:
        if (first := error.errors()[0])["type"] == "value_error":
            problem = first["msg"].removeprefix("Value error, ")
    raise InputError(f"The search space's '{key}' is {given!r}: {problem}.")


def read_space(source: SpaceSource) -> Space:
    given = source if isinstance(source, Mapping) else reader.read(Path(source).expanduser())[0]
    if not isinstance(given, Mapping):
        raise InputError(
            f"{source} should hold lines such as 'agent.lr: 1e-4..1e-2' and 'agent.n_step: [1, 3]'."
        )
    return {str(key): _dimension(str(key), value) for key, value in given.items()}


def split_words(words: Iterable[str]) -> tuple[dict[str, Any], Space]:
    """The words that fix a setting, and those that give a range or several choices."""
    fixed: dict[str, Any] = {}
    space: Space = {}
    for key, values in map(parse_choices, words):
        if len(values) > 1:
            space[key] = _dimension(key, values)
        elif isinstance(values[0], str) and _RANGE.fullmatch(values[0]):
            space[key] = _dimension(key, values[0])
        else:
            fixed[key] = values[0]
    return fixed, space


def default_space(agent: str, predicts: bool) -> Space:
    spaces = reader.read(_DEFAULTS)[0]
    if agent not in spaces:
        raise InputError(f"{agent} has no default search space. Give one, as in agent.lr=1e-4..1e-2.")
    unused = ("agent.epsilon",) if predicts else ()
    return without(read_space(spaces[agent]), unused)


def without(space: Space, fixed: Iterable[str]) -> Space:
    """`space` less the keys that `fixed` sets, wholly or in part."""
    dotted = [f"{key}." for key in fixed]
    return {
        key: dimension
        for key, dimension in space.items()
        if not any(f"{key}.".startswith(other) or other.startswith(f"{key}.") for other in dotted)
    }


def landmarks(dimension: Dimension) -> list[Any]:
    """The values to check before searching: every choice, or a range's ends."""
    return [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
