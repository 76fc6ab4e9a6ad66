"""`rlcli.compare`: runs, groups and sweeps side by side, with a verdict."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rlcli import text
from rlcli.analysis.curves import CurveChoice
from rlcli.analysis.findings import Findings
from rlcli.config.secrets import scrubbed
from rlcli.errors import InputError, suggest
from rlcli.reports import comparison_figure, page, records, tables
from rlcli.reports.style import figure_format, save_figure
from rlcli.store.outputs import PathLike, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlcli.config.sources import Overrides
    from rlcli.envs.making import Factory
    from rlcli.evaluation.baselines import Baselines


class Comparison(Findings):
    """The findings, with the ways to show and save them."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return records.to_dict(self)

    def figure(self) -> "Figure":
        """The learning curves and each seed's final score, as a Matplotlib figure."""
        return comparison_figure.draw(self.tasks)

    def save_plot(self, file: PathLike) -> Path:
        return save_figure(self.figure(), file)

    def save_csv(self, file: PathLike) -> Path:
        return write_output(file, records.to_csv(self).encode())

    def save_html(self, file: PathLike) -> Path:
        return write_output(file, page.document(self).encode())

    def __repr__(self) -> str:
        parts = [f"{task.name}\n{tables.summary(task).as_text()}" for task in self.tasks]
        return "\n\n".join([self.verdict, *self.notes, *parts])

    def _repr_html_(self) -> str:
        return page.fragment(self)


def _as_words(scoring: dict[str, Any]) -> list[str]:
    """The same options on the command line, as far as it can name them."""
    overrides, baselines = scoring.get("overrides", ()), scoring.get("baselines", ())
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={text.setting(value)}" for key, value in overrides.items()]
    words = list(map(scrubbed, [overrides] if isinstance(overrides, str) else overrides))
    for baseline in baselines if isinstance(baselines, list | tuple) else [baselines]:
        words += ["--baseline", baseline] if isinstance(baseline, str) else []
    words += [
        word for key in ("episodes", "seed") if key in scoring for word in (f"--{key}", str(scoring[key]))
    ]
    return words + (
        ["--stochastic" if scoring["stochastic"] else "--greedy"] if "stochastic" in scoring else []
    )


def compare(
    *paths: PathLike | Iterable[PathLike],
    curve: CurveChoice = "auto",
    plot: PathLike | None = None,
    csv: PathLike | None = None,
    html: PathLike | None = None,
    overrides: "Overrides" = (),
    baselines: "Baselines" = (),
    episodes: int | None = None,
    seed: int | None = None,
    stochastic: bool | None = None,
    env: "Factory | None" = None,
    trust: bool = False,
) -> Comparison:
    """Compare the runs at or below `paths`, pooling those that differ only in seed.

    `curve` picks the learning curve: "eval", "train", or "auto" for evaluations if there are enough.
    `plot`, `csv` and `html` name files to write. Any of the options from `overrides` to `env`, which are
    those of `evaluate`, scores the final policies afresh, all on the same episodes.
    """
    folders = [
        Path(path).expanduser()
        for given in paths
        for path in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    if not folders:
        raise InputError("Name at least one run, group or sweep folder to compare.")
    if curve not in get_args(CurveChoice):
        raise InputError(f"There is no curve '{curve}'. {suggest(curve, get_args(CurveChoice))}")
    if plot is not None:
        figure_format(plot)

    given = {
        "overrides": overrides or None,
        "baselines": baselines or None,
        "episodes": episodes,
        "seed": seed,
        "stochastic": stochastic,
        "env": env,
    }
    if scoring := {key: value for key, value in given.items() if value is not None}:
        from rlcli.evaluation.rescoring import rescore  # it loads the agents and Gymnasium

        comparison = Comparison.of(
            folders, curve, partial(rescore, options=scoring | {"trust": trust}), _as_words(scoring)
        )
    else:
        comparison = Comparison.of(folders, curve)
    if csv is not None:
        comparison.save_csv(csv)
    if plot is not None:
        comparison.save_plot(plot)
    if html is not None:
        comparison.save_html(html)
    return comparison
