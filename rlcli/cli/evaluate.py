"""`rlcli eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlcli.cli.options import Stochastic
from rlcli.cli.output import Json, Trust, job, notice, print_json, say
from rlcli.text import count, listing, number, printable, shorten, span

if TYPE_CHECKING:
    from rlcli.analysis.baselines import Played
    from rlcli.evaluation.scoring import Evaluation
    from rlcli.experiments.results import GroupEvaluation

MOST_TOTALS = 12  # of `info`, in the terminal

Baselines = Annotated[
    list[str] | None,
    typer.Option(
        "--baseline", metavar="random|FILE.py:RULE", help="Play the same episodes with this too. Repeatable."
    ),
]


def evaluate(
    checkpoint: Annotated[
        Path, typer.Argument(help="A checkpoint, the folder of a run or a group, or a baseline with env=ID.")
    ],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...", help="Changes to the environment.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes to play.")] = 100,
    seed: Annotated[
        int, typer.Option(min=0, help="Seed of the episodes. A run's own seed repeats its log.")
    ] = 1_000_000,
    best: Annotated[bool, typer.Option("--best", help="The run's best policy, not its final one.")] = False,
    stochastic: Stochastic = None,
    baselines: Baselines = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save every step as a .csv or .parquet.")
    ] = None,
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
    """Score a trained policy or a baseline on seeded episodes."""
    import rlcli
    from rlcli.experiments.results import GroupEvaluation

    with job():
        result = rlcli.evaluate(
            checkpoint, episodes=episodes, seed=seed, best=best, stochastic=stochastic, trust=trust,
            overrides=overrides or [], engine=engine, device=device, video=video, render=render,
            baselines=baselines or (), trace=trace,
        )  # fmt: skip
    if isinstance(result, GroupEvaluation):
        for run in result.unfinished:
            notice(f"{run} has not finished, and is left out.", "yellow")
        _note_limits(result.runs)
    else:
        if checkpoint.is_dir() and result.checkpoint and result.checkpoint.stem.startswith("step-"):
            notice(
                f"The run has not finished, so this is its latest policy, from step {result.steps:,}.",
                "yellow",
            )
        _note_limits([result])
        if result.video:
            notice(f"Saved {result.video}, with {result.shown} of the {episodes} episodes.")
        if result.trace:
            notice(f"Saved {result.trace}, with {count(sum(result.lengths), 'step')}.")
        if result.untraced:
            notice(
                f"The trace leaves out {listing(result.untraced)}: too many numbers for a table.", "yellow"
            )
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
    for baseline in results[0].baselines:
        if baseline.capped:
            notice(
                f"{baseline.name} had {count(baseline.capped, 'episode')} stopped at the cap.",
                "yellow",
            )


def _episodes(result: "Evaluation") -> str:
    how = "" if not result.checkpoint else "sampled " if result.stochastic else "greedy "
    played = count(len(result.returns), f"{how}episode")
    return f"{played} of {result.env}, seed {result.seed}"


def _show_group(result: "GroupEvaluation") -> None:
    from rlcli.analysis.baselines import averaged
    from rlcli.cli.summary import over_seeds

    runs, means = result.runs, [run.mean_return for run in result.runs]
    say(f"{result.run}: for each seed, {_episodes(runs[0])}", "dim")
    for run in runs:
        error = "" if run.value_error is None else f"  value error {number(run.value_error)}"
        say(f"{Path(run.name).name:<11}  {number(run.mean_return)}{error}")
    say(f"mean return  {over_seeds(means)}", "bold")
    if (threshold := runs[0].threshold) is not None:
        reached = sum(mean >= threshold for mean in means)
        say(f"threshold    {threshold:g}, reached by {reached} of {len(means)}")
    _show_evidence(result, averaged(runs), "group")


def _show(result: "Evaluation") -> None:
    returns, lengths = result.returns, result.lengths
    say(f"{result.checkpoint or result.name}: {_episodes(result)}", "dim")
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
    _show_evidence(result, result, "policy" if result.checkpoint else result.name)


def _show_evidence(result: "Evaluation | GroupEvaluation", own: "Played", title: str) -> None:
    """The success rate and the totals from `info`, beside those of the baselines, and then the verdict."""
    everyone: list[Played] = [own, *result.baselines]
    rows = []
    if result.baselines:
        rows.append(["", printable(title), *(printable(each.name) for each in result.baselines)])
        rows.append(["mean return", *(number(each.mean_return) for each in everyone)])
    if any(each.success_rate is not None for each in everyone):
        rows.append(["success rate", *(f"{each.success_rate or 0:.1%}" for each in everyone)])
    keys = list(dict.fromkeys(key for each in everyone for key in each.info))
    for key in keys[:MOST_TOTALS]:
        rows.append(
            [f"total {shorten(printable(key), 40)}", *(number(each.info.get(key)) for each in everyone)]
        )
    if rows:
        say()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, *cells in rows:
            say("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]), None if name else "dim")
    if keys[MOST_TOTALS:]:
        say(f"--json has all {len(keys):,} totals.", "dim")
    if result.verdict:
        say()
        say(result.verdict, "bold")
