"""Policies against baselines that played the same episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rlcli import text
from rlcli.analysis.statistics import ALPHA, Interval, cautious_p_value, holm, paired

SEEDS_FOR_A_METHOD = 20  # fewer can all miss a way to fail, so they speak only for their own policies


@dataclass(frozen=True)
class Played:
    """How a policy or a baseline did on an evaluation's episodes."""

    name: str
    mean_return: float
    returns: list[float]
    capped: int
    success_rate: float | None  # None if no `info` said
    info: dict[str, float]  # totals over all the episodes


def averaged(plays: Sequence[Played]) -> Played:
    """Over the seeds of a group, each of which may have built an environment of its own."""
    first = plays[0]
    if all(play.returns == first.returns and play.info == first.info for play in plays):
        return Played(
            first.name, first.mean_return, first.returns, first.capped, first.success_rate, first.info
        )
    returns = np.mean([play.returns for play in plays], axis=0).tolist()
    rates = [play.success_rate for play in plays]
    success_rate = None if set(rates) == {None} else fmean(rate or 0 for rate in rates)
    keys = dict.fromkeys(key for play in plays for key in play.info)
    info = {key: float(np.mean([play.info.get(key, 0) for play in plays])) for key in keys}
    return Played(first.name, fmean(returns), returns, max(p.capped for p in plays), success_rate, info)


@dataclass(frozen=True)
class Contest(Played):
    """A baseline, and how far the policies that met it were ahead."""

    difference: float
    interval: Interval | None
    p_value: float
    adjusted_p_value: float
    significant: bool

    @property
    def is_won(self) -> bool:
        return self.significant and self.difference > 0


Match = Sequence[tuple[Sequence[float], Played]]  # for each seed: its returns, and the baseline beside it


def contests(matches: Sequence[Match]) -> list[Contest]:
    """Paired t tests, with Holm's correction. A win must also survive the tests that allow for skew."""
    differences, strict = [], []
    for match in matches:
        gaps = np.array([np.subtract(returns, baseline.returns) for returns, baseline in match])
        differences.append(difference := paired(gaps))
        over_seeds = cautious_p_value(gaps.mean(axis=1)) if len(gaps) >= SEEDS_FOR_A_METHOD else 0.0
        strict.append(max(difference.p_value, cautious_p_value(gaps.mean(axis=0)), over_seeds))
    adjusted = holm([difference.p_value for difference in differences])
    return [
        Contest(
            **vars(averaged([baseline for _, baseline in match])), difference=found.size,
            interval=found.interval, p_value=found.p_value, adjusted_p_value=p_value,
            significant=gate < ALPHA,
        )
        for match, found, p_value, gate in zip(matches, differences, adjusted, holm(strict), strict=True)
    ]  # fmt: skip


def _clause(contest: Contest) -> str:
    name, gap, interval = text.printable(contest.name), text.number(abs(contest.difference)), contest.interval
    never_varied = interval is not None and interval[0] == interval[1]
    if never_varied and not contest.difference:
        return f"ties with {name}"
    if interval and contest.difference < 0:
        interval = (-interval[1], -interval[0])
    evidence = "in every episode" if never_varied else f"95% interval {text.span(interval)}"
    if contest.significant:
        verb = "is better" if contest.is_won else "is worse"
        return f"{verb} than {name} by {gap} {evidence if never_varied else f'({evidence})'}"
    lead = f"{'leads' if contest.difference >= 0 else 'trails'} by {gap}" + f", {evidence}" * bool(interval)
    if contest.p_value < ALPHA <= contest.adjusted_p_value:
        lead += ", which may be chance among several tests"
    elif contest.p_value < ALPHA or not interval:
        lead += ", but a rare outcome could undo that, so play more episodes"
    return f"cannot be told from {name} (it {lead})"


def sentence(subject: str, own: Sequence[Contest], seeds: int) -> str:
    """The verdict on `subject`, which stands for that many trained policies: 0 if it is itself a baseline."""
    episodes = text.count(len(own[0].returns), "shared episode")
    said = f"{subject} {text.listing(list(map(_clause, own)), len(own))}, over {episodes}"
    decided, limits = [contest for contest in own if contest.significant], []
    if any(contest.interval and contest.interval[0] == contest.interval[1] for contest in decided):
        limits.append("if the episodes are all one scenario, it says nothing of others")
    if decided and 0 < seeds < SEEDS_FOR_A_METHOD:
        policies = "this one policy" if seeds == 1 else f"these {seeds} policies"
        limits.append(f"that holds for {policies}, and another training seed may differ")
    return "; ".join([said + f" and {seeds} seeds" * (seeds > 1), *reversed(limits)]) + "."
