"""A sweep: a group for every combination of some settings' values."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rlcli import text
from rlcli.config.sources import Overrides, Source, draft_from
from rlcli.errors import InputError
from rlcli.evaluation.policy import PathLike
from rlcli.experiments.execution.dispatcher import Options, dispatching, require_count
from rlcli.experiments.folders import MOST_RUNS, Marker, holding, write_marker
from rlcli.experiments.groups import Plan, claim, plan, run_stage, whole_or_gone
from rlcli.experiments.results import SweepResult
from rlcli.experiments.varied_settings import describe, parse_choices, require_variable, short_keys

Grid = Mapping[str, Sequence[Any]] | Iterable[str]

_LONGEST_NAME = 120


def _axes(grid: Grid) -> dict[str, list[Any]]:
    words = [grid] if isinstance(grid, str) else grid
    axes: dict[str, list[Any]] = {}
    for key, values in grid.items() if isinstance(grid, Mapping) else map(parse_choices, words):
        if key in axes:
            raise InputError(f"'{key}' is given twice. List its values once, as in {key}=A,B.")
        if isinstance(values, str | Mapping) or not isinstance(values, Collection) or not len(values):
            raise InputError(f"The grid's '{key}' is {values!r}: should be a list of values.")
        axes[key] = values.tolist() if hasattr(values, "tolist") else list(values)
    return axes


def _folder_names(points: list[dict[str, Any]]) -> list[str]:
    def spelt(value: Any) -> str:
        return re.sub(
            r"[^\w.+-]+", "-", text.setting(value).rpartition("/")[2].replace(", ", "_").strip("[]{}")
        )

    keys = short_keys(points[0])
    names = [",".join(f"{spelt(keys[key])}={spelt(point[key])}" for key in keys) for point in points]
    names = [name.encode()[:_LONGEST_NAME].decode(errors="ignore") for name in names]
    uses = Counter(name.lower() for name in names)  # some disks ignore case
    return [name if uses[name.lower()] == 1 else f"{name},{n}" for n, name in enumerate(names, start=1)]


def _plans(
    config: Source, overrides: Overrides, axes: dict[str, list[Any]], varying: list[str], options: Options
) -> dict[str, Plan]:
    points, plans, seen = [], [], dict[str, str]()
    for values in itertools.product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        points.append(point := {key: settings[key] for key in varying})
        draft = draft_from(config, overrides)
        try:
            draft.override(settings)
            plans.append(made := plan(draft, options))
        except InputError as error:
            raise type(error)(f"With {describe(point)}:\n{error}") from None
        if (resolved := repr(made.config)) in seen:
            raise InputError(f"{seen[resolved]} and {describe(point)} are the same config. Remove one.")
        seen[resolved] = describe(point)
    return dict(zip(_folder_names(points), plans, strict=True))


def run_sweep(
    config: Source, grid: Grid, overrides: Overrides, seeds: int, out: PathLike | None, options: Options
) -> SweepResult:
    require_count("seeds", seeds)
    axes = _axes(grid)
    if not (varying := [key for key, values in axes.items() if len(values) > 1]):
        raise InputError("Nothing varies. Give a setting several values, as in agent.lr=1e-3,3e-4.")
    for key in varying:
        require_variable(key)
    if (runs := seeds * math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise InputError(f"This sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}. Try `rlcli tune`.")
    label = draft_from(config, overrides).label
    plans = _plans(config, overrides, axes, varying, options)
    wanted = next(iter(plans.values())).seeds(seeds)
    with (
        dispatching(options, [made.env_id for made in plans.values()]) as dispatcher,
        holding(folder := claim(out, f"{label}-sweep")),
    ):
        with whole_or_gone(folder):
            jobs = [job for name, made in plans.items() for job in made.write(folder / name, wanted)]
            write_marker(folder, Marker(kind="sweep"))
        run_stage(
            dispatcher, folder, f"Sweeping {len(plans):,} settings on {text.count(seeds, 'seed')}", jobs
        )
        dispatcher.conclude(result := SweepResult.read(folder), runs)
    return result
