"""Doing a training command's work under a display, and saying how it ended and what to do next."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import typer

from rlcli.analysis.statistics import t_interval
from rlcli.cli.display import display, duration
from rlcli.cli.output import command, job, notice, print_json, say
from rlcli.experiments.results import GroupResult, RunsFailed, SweepResult
from rlcli.store.folder import find_runs
from rlcli.store.trust import flag_for
from rlcli.text import command_line, number, span
from rlcli.training.results import Result, RunFailed, Stopped
from rlcli.training.watcher import Watcher

if TYPE_CHECKING:
    from rlcli.experiments.study_result import StudyResult

Write = Callable[..., None]

_STOPPED_BY: dict[str | None, str] = {
    "seconds": ", ended by its time budget",
    "return": ", ended on reaching stop.return",
    "patience": ", ended when the score stopped improving",
}


def run_and_report(
    work: Callable[[Watcher], Any], as_json: bool, many: bool, again: Sequence[str] = ()
) -> None:
    """`many` is for a group, a sweep or a study. `again` are the words that resuming it must repeat."""
    shown: Any = display
    if many:
        from rlcli.cli.group_display import group_display as shown

    status, result, failure = 0, None, None
    with job(), shown() as watcher:
        try:
            result = work(watcher)
        except Stopped as stop:
            result, status = stop.result, 128 + stop.signal
        except (RunFailed, RunsFailed) as error:
            result, failure = error.result, error
    if as_json and result:
        print_json(result.to_dict())
    if result and (many or not failure):
        _summarise(result, bool(status), again if many else (), notice if as_json or status else say)
    if failure:
        with job():
            raise failure
    raise typer.Exit(status or int(many and result is not None and result.status == "interrupted"))


def _summarise(result: Any, stopped: bool, again: Sequence[str], write: Write) -> None:
    if isinstance(result, Result) and result.status == "finished":
        _summarise_run(result, write)
    elif isinstance(result, Result) or stopped or result.status == "interrupted":
        at = f" at step {result.steps:,}" if isinstance(result, Result) else ""
        write(f"Stopped and saved{at}. To continue:", "yellow")
        write(f"  {command('resume', result.run, *again, *trust_flag(result.run))}")
    elif isinstance(result, GroupResult):
        _summarise_group(result, write)
    elif isinstance(result, SweepResult):
        _show_comparison(result, write)
        write(f"Saved in {result.run}. For a plot or a page:")
        write(f"  {command('compare', result.run, '--html', 'sweep.html')}")
    else:
        _summarise_study(result, write)


def trust_flag(folder: Path) -> list[str]:
    """The flag that later commands on this folder will need, if any."""
    one_of_each_group = {run.path.parent: run for run in find_runs(folder)}.values()
    return flag_for(one_of_each_group)


def _summarise_run(result: Result, write: Write) -> None:
    assert result.mean_return is not None
    reached = ""
    if result.threshold is not None:
        side = "reaching" if result.mean_return >= result.threshold else "short of"
        reached = f", {side} the threshold of {result.threshold:g}"
    sampled = ", sampling its actions" if result.actions == "sampled" else ""
    score = f"Final return {number(result.mean_return)}{sampled}{reached}"
    if result.value_error is not None:
        score = f"Value error {number(result.value_error)} (RMS against held-out Monte Carlo returns)"
    compiling = f", after {duration(result.compile_seconds)} of compiling" if result.compile_seconds else ""
    write(f"{score}.", "bold green" if "short" not in reached and not result.diagnosis else "bold")
    _set_in_context(result, write)
    write(
        f"{result.steps:,} steps and {result.updates:,} updates in {duration(result.seconds)}{compiling}"
        f"{_STOPPED_BY.get(result.stopped_by, '')}. Saved in {result.run}"
    )
    _suggest_next(result.run, "OTHER_RUN", result.run.parent, write)


def _set_in_context(result: Result, write: Write) -> None:
    if result.train_return is not None:
        write(f"Training {number(result.train_return)}, validation {number(result.mean_return)}.")
    if result.random_return is not None:
        write(f"A random policy earns {number(result.random_return)} on the same episodes.")
    for sentence in result.diagnosis:
        write(sentence, "yellow")


def _suggest_next(folder: Path, other: str, logs: Path, write: Write) -> None:
    write("Next:")
    write(f"  {command('eval', folder, *trust_flag(folder))}")
    write(f"  {command('compare', folder)} {other}")
    write(f"  {command_line(['tensorboard', '--logdir', str(logs)])}")


def over_seeds(values: list[float]) -> str:
    """A mean with its interval."""
    mean = number(sum(values) / len(values))
    if not (interval := t_interval(values)):
        return f"{mean} on 1 seed"
    spread = "all equal" if min(values) == max(values) else f"95% interval {span(interval)}"
    return f"{mean} over {len(values)} seeds ({spread})"


def _score_of(group: GroupResult) -> str:
    errors = [run.value_error for run in group.runs if run.value_error is not None]
    return f"value error {over_seeds(errors)}" if errors else f"return {over_seeds(group.returns)}"


def _summarise_group(result: GroupResult, write: Write) -> None:
    if not (returns := result.returns):
        return
    write(f"Mean final {_score_of(result)}.", "bold")
    if (threshold := result.runs[0].threshold) is not None and all(
        r.value_error is None for r in result.runs
    ):
        solved = sum(score >= threshold for score in returns)
        write(f"{solved} of {len(returns)} reached the threshold of {threshold:g}.")
    finished = [run for run in result.runs if run.status == "finished"]
    if trained := [run.train_return for run in finished if run.train_return is not None]:
        write(f"Training {number(fmean(trained))}, validation {number(fmean(returns))}.")
    if chance := [run.random_return for run in finished if run.random_return is not None]:
        write(f"A random policy earns {number(fmean(chance))} on the same episodes.")
    if unwell := [run for run in finished if run.diagnosis]:
        write(f"{len(unwell)} of {len(finished)} have a diagnosis. That of {unwell[0].run.name}:", "yellow")
        write(" ".join(unwell[0].diagnosis), "yellow")
    write(f"Saved in {result.run}")
    _suggest_next(result.run, "OTHER_GROUP", result.run, write)


def _show_comparison(result: Any, write: Write) -> None:
    from rlcli.cli.compare import show_comparison

    if write is say:
        say()
        show_comparison(result.comparison)
        say()
    else:
        write(result.comparison.verdict, "bold")


def _summarise_study(result: "StudyResult", write: Write) -> None:
    from rlcli.experiments.varied_settings import describe

    best, tuned = result.best, result.tuned
    if not best or best.score is None or not tuned or not tuned.returns:
        return
    _show_comparison(result, write)
    write(f"The best trial is {best.name}: {describe(best.params)}")
    write(f"On fresh seeds: {_score_of(tuned)}.", "bold")
    write(f"It scored {number(best.score)} in the search, which flatters whichever trial it picks.", "dim")
    write("To train it:")
    write(f"  {command('train', result.config)}")
