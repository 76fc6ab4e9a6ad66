"""The building blocks of every schema: frozen settings, schedules and plug-ins."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from rlcli.config import references
from rlcli.config.reader import MAX_DEPTH
from rlcli.config.secrets import Secret
from rlcli.errors import InputError, suggest

MAX_COUNT = 10**15

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]


def _storable(value: Any, depth: int = 0) -> Any:
    """`value` as a stored run will read it back, so that resuming passes on the very same arguments."""
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        value = value.tolist()
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise ValueError(f"the key {odd[0]!r} must be text, to be stored with the run. Put it in quotes")
        return {_storable(key): _storable(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(part, depth + 1) for part in value]
    if isinstance(value, Secret):
        return value
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value).encode().decode()  # refuses half of a surrogate pair
    if value is None or isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
        return value
    raise ValueError(f"{value!r} cannot be stored with the run. Use numbers, text, lists and mappings")


Kwargs = Annotated[dict[str, Any], AfterValidator(_storable)]


def setting(default: Any, description: str, **limits: Any) -> Any:
    """One key of a schema. The description reaches `rlcli init`, editors and the docs."""
    return Field(default, description=description, **limits)


def _admits(annotation: Any, kind: Any) -> bool:
    return annotation is kind or any(_admits(part, kind) for part in get_args(annotation))


class Settings(BaseModel):
    """A frozen mapping of validated keys. A nested mapping changes only the keys that it names."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_inf_nan="constants",  # kwargs may hold an infinity, which must not become null
        validate_default=True,
        defer_build=True,
    )
    bare: ClassVar[str | None] = None  # the key that a value given in place of the mapping sets

    @classmethod
    def as_mapping(cls, value: Any) -> Any:
        if value is None:
            return {}
        return {cls.bare: value} if cls.bare and not isinstance(value, dict | BaseModel) else value

    @model_validator(mode="before")
    @classmethod
    def _fill(cls, given: Any) -> Any:
        given = cls.as_mapping(given)
        if not isinstance(given, dict):
            return given
        filled = dict(given)
        for key, field in cls.model_fields.items():
            default = field.default
            if field.annotation is Schedule and isinstance(default, int | float):
                default = Schedule.as_mapping(default)
            if isinstance(default, dict) and isinstance(given.get(key), dict):
                unset = {"steps": None} if "fraction" in given[key] and "steps" in default else {}
                filled[key] = default | unset | given[key]  # a given share outranks a default's length
        return filled

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        has_truth = any(isinstance(part, bool) for part in (value if isinstance(value, list) else [value]))
        if has_truth and not any(_admits(field.annotation, kind) for kind in (bool, Any)):
            raise ValueError("true and false make no sense here")
        if value is None and field.default in ([], {}):  # a key with nothing under it
            return field.default
        if value is None or isinstance(value, str):
            spelt = "none" if value is None else value.lower().replace("_", "-")
            if spelt in get_args(field.annotation):
                return spelt
            if spelt == "none" and _admits(field.annotation, type(None)):
                return None
        return value


@dataclass
class Horizon:
    """The steps that a run will take. A time budget moves it, and the run's schedules follow."""

    steps: int


def budget(steps: int, seconds: float | None) -> str:
    """A run's length in words."""
    if not seconds:
        return f"{steps:,} steps" if steps < MAX_COUNT else "the steps of its recorded pace"
    return f"{seconds:g} s" + (f" or {steps:,} steps" if steps < MAX_COUNT else "")


class Schedule(Settings):
    """A number, or a straight line from `start` to `end` that then stays at `end`."""

    start: float = setting(..., "The value at step 0.", ge=0)
    end: float = setting(..., "The value once the schedule is over.", ge=0)
    steps: Count | None = setting(None, "Environment steps from start to end; null goes by fraction.")
    fraction: Positive = setting(1.0, "In place of steps: that share of the run, however long it becomes.")
    _run: Horizon = PrivateAttr(Horizon(1))

    @classmethod
    def as_mapping(cls, value: Any) -> Any:
        return value if isinstance(value, dict | BaseModel) else {"start": value, "end": value}

    def model_post_init(self, context: Any) -> None:
        if context:
            self._run = context["horizon"]

    @model_serializer
    def _as_written(self) -> Any:
        length = {"steps": self.steps} if self.steps else {"fraction": self.fraction}
        return self.end if self.start == self.end else {"start": self.start, "end": self.end} | length

    def at(self, step: int) -> float:
        return self.end if self.start == self.end else self.function()(step)

    def function(self) -> Callable[[int], float]:
        """`at` as a plain function, which is several times cheaper to call at every step."""
        start, end = self.start, self.end
        share, whole = (1.0, Horizon(self.steps)) if self.steps else (self.fraction, self._run)

        def at(step: int) -> float:
            length = share * whole.steps
            return end if step >= length else start + (end - start) * step / length

        return at


def _at_most_one(schedule: Schedule) -> Schedule:
    if max(schedule.start, schedule.end) > 1:
        raise ValueError("should be between 0 and 1")
    return schedule


FractionSchedule = Annotated[Schedule, AfterValidator(_at_most_one)]


class Pluggable(Settings):
    """A built-in choice, or a user's class with its own `Settings` given under `kwargs`."""

    bare = "name"
    built_in: ClassVar[tuple[str, ...]] = ()
    name: str
    kwargs: Kwargs = setting({}, "Settings of your own class.")

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if references.is_reference(name):
            try:
                references.load(name)
            except InputError:
                raise
            except (ValueError, AssertionError) as error:  # pydantic would drop the user's traceback
                raise ImportError(f"{name} failed to import") from error
            return name
        if (spelt := name.lower().replace("_", "-")) not in cls.built_in:
            raise ValueError(f"unknown name. {suggest(name, cls.built_in)} Your own goes as file.py:Class")
        return spelt

    @field_validator("kwargs")
    @classmethod
    def _validated(cls, kwargs: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if not references.is_reference(name := info.data.get("name", "")):
            if kwargs and name:
                raise ValueError(f"only your own class takes kwargs, and '{name}' is built in")
            return kwargs
        schema = getattr(references.load(name), "Settings", Settings)
        try:
            return dict(schema.model_validate(kwargs, context=info.context).model_dump(mode="json"))
        except ValidationError as error:
            if (first := error.errors()[0])["type"] != "extra_forbidden":
                raise
            key = first["loc"][0]
            raise ValueError(f"unknown key '{key}'. {suggest(key, schema.model_fields)}") from None

    @property
    def is_custom(self) -> bool:
        return references.is_reference(self.name)

    def plug_in(self) -> tuple[Any, Any]:
        """The user's class and its validated settings."""
        plugged = references.load(self.name)
        return plugged, getattr(plugged, "Settings", Settings).model_validate(self.kwargs)
