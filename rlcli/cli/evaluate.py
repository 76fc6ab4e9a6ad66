"""`rlcli eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlcli.cli.options import Stochastic
from rlcli.cli.output import Json, Trust, job, notice, print_json, say
from rlcli.text import count, listing, number, span

if TYPE_CHECKING:
    from rlcli.evaluation.scoring import Evaluation
    from rlcli.experiments.results import GroupEvaluation


def evaluate(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint file, or the folder of a run or a group.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...", help="Changes to the environment.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes to play.")] = 100,
    seed: Annotated[
        int, typer.Option(min=0, help="Seed of the episodes. A run's own seed repeats its log.")
    ] = 1_000_000,
    best: Annotated[bool, typer.Option("--best", help="The run's best policy, not its final one.")] = False,
    stochastic: Stochastic = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the first episodes as a .gif or .mp4.")
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Show the first episodes in a window.")] = False,
    min_return: Annotated[
        float | None, typer.Option(help="Exit with status 1 if the mean return is lower.")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda, cuda:N or mps.")] = "cpu",
    engine: Annotated[
        str | None, typer.Option(help="compiled or torch. Default: the one that trained it.")
    ] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a trained policy on seeded episodes."""
    import rlcli
    from rlcli.experiments.results import GroupEvaluation

    with job():
        result = rlcli.evaluate(
            checkpoint, episodes=episodes, seed=seed, best=best, stochastic=stochastic, trust=trust,
            overrides=overrides or [], engine=engine, device=device, video=video, render=render,
        )  # fmt: skip
    if isinstance(result, GroupEvaluation):
        for run in result.unfinished:
            notice(f"{run} has not finished, and is left out.", "yellow")
        _note_limits(result.runs)
    else:
        if checkpoint.is_dir() and result.checkpoint.stem.startswith("step-"):
            notice(
                f"The run has not finished, so this is its latest policy, from step {result.steps:,}.",
                "yellow",
            )
        _note_limits([result])
        if result.video:
            notice(f"Saved {result.video}, with {result.shown} of the {episodes} episodes.")
    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, GroupEvaluation):
        _show_group(result)
    else:
        _show(result)
    if min_return is not None and not result.mean_return >= min_return:
        notice(f"The mean return, {result.mean_return:g}, is below --min-return {min_return:g}.", "red")
        raise typer.Exit(1)


def _note_limits(results: "list[Evaluation]") -> None:
    if changed := results[0].changed:
        notice(f"{listing(changed)} changed since training, so this score is on another task.", "yellow")
    if capped := sum(result.capped for result in results):
        played = sum(len(result.returns) for result in results)
        notice(
            f"{capped} of {played} episodes were stopped at the cap of {results[0].cap:,} steps "
            "(eval.max_steps).",
            "yellow",
        )


def _episodes(result: "Evaluation") -> str:
    played = count(len(result.returns), "sampled episode" if result.stochastic else "greedy episode")
    return f"{played} of {result.env}, seed {result.seed}"


def _show_group(result: "GroupEvaluation") -> None:
    from rlcli.cli.summary import over_seeds

    runs, means = result.runs, [run.mean_return for run in result.runs]
    say(f"{result.run}: for each seed, {_episodes(runs[0])}", "dim")
    for run in runs:
        error = "" if run.value_error is None else f"  value error {number(run.value_error)}"
        say(f"{run.checkpoint.parent.parent.name:<11}  {number(run.mean_return)}{error}")
    say(f"mean return  {over_seeds(means)}", "bold")
    if (threshold := runs[0].threshold) is not None:
        reached = sum(mean >= threshold for mean in means)
        say(f"threshold    {threshold:g}, reached by {reached} of {len(means)}")


def _show(result: "Evaluation") -> None:
    returns, lengths = result.returns, result.lengths
    say(f"{result.checkpoint}: {_episodes(result)}", "dim")
    interval = f"  (95% interval {span(result.interval)})" if result.interval else ""
    say(f"mean return  {number(result.mean_return)}{interval}", "bold")
    if result.std is not None:
        say(f"spread       sd {number(result.std)}, from {number(min(returns))} to {number(max(returns))}")
    say(f"mean length  {number(sum(lengths) / len(lengths))}")
    if result.value_error is not None:
        say(f"value error  {number(result.value_error)}  (RMS against these episodes' discounted returns)")
    if result.threshold is not None:
        verdict = "reached" if result.mean_return >= result.threshold else "not reached"
        unsure = result.interval and result.interval[0] < result.threshold < result.interval[1]
        say(f"threshold    {result.threshold:g}, {verdict}{', but within the interval' if unsure else ''}")
