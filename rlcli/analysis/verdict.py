"""Whether the best-scoring group is really the best, in one sentence."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rlcli import text
from rlcli.analysis import baselines
from rlcli.analysis.baselines import Contest, Match, Played
from rlcli.analysis.groups import Group
from rlcli.analysis.statistics import (
    ALPHA,
    MAX_SEEDS,
    Difference,
    Sample,
    holm,
    pooled_p_value,
    seeds_needed,
    welch,
)
from rlcli.store.folder import RUNS, RunFolder
from rlcli.store.trust import train_again
from rlcli.text import command_line

FEWEST_SEEDS = 3  # on each side of a win
USUAL_SEEDS = 10
MAX_SUGGESTED_SEEDS = 100
MAX_SUGGESTED_GROUPS = 4


@dataclass(frozen=True)
class PairTest:
    ahead: Group
    behind: Group
    difference: Difference  # in favour of `ahead`, so never negative
    adjusted_p: float  # Welch's
    significant: bool


@dataclass(frozen=True)
class Verdict:
    sentence: str
    winner: str | None = None
    tests: list[PairTest] = field(default_factory=list)
    seeds_needed: int | None = None
    commands: list[str] = field(default_factory=list)  # that would settle it
    contests: list[tuple[str, Contest]] = field(default_factory=list)  # each with the name of its other side


def _shared_episodes(a: Group, b: Group) -> list[Sample]:
    """The gap in each episode, if the two were scored afresh and so on the same ones."""
    if not a.finished[0].fresh or a.finished[0].predicts:
        return []
    ours, theirs = (np.mean([run.record.returns for run in group.finished], axis=0) for group in (a, b))
    return [Sample.of(ours - theirs)]


def _test_pairs(ranked: list[Group]) -> list[PairTest]:
    """Every pair is tested, since the leader was picked after seeing the scores.

    Where returns have two modes, a few seeds often share one, and Welch's test believes their small
    variance. So a win also takes FEWEST_SEEDS a side, and the agreement of the pooled-variance test.
    """
    if not (pairs := list(itertools.combinations([group for group in ranked if group.seeds > 1], 2))):
        return []
    differences = [
        welch(
            *sorted((a.sample, b.sample), key=lambda sample: sample.mean, reverse=True),
            *_shared_episodes(a, b),
        )
        for a, b in pairs
    ]
    p_values = [difference.p_value for difference in differences]
    of_both = [max(p, pooled_p_value(a.sample, b.sample)) for p, (a, b) in zip(p_values, pairs, strict=True)]
    return [
        PairTest(a, b, difference, adjusted, strict < ALPHA and min(a.seeds, b.seeds) >= FEWEST_SEEDS)
        for (a, b), difference, adjusted, strict in zip(
            pairs, differences, holm(p_values), holm(of_both), strict=True
        )
    ]


def _commands(groups: list[Group], seeds: int, options: Sequence[str]) -> list[str]:
    """Train the first few groups on `seeds` seeds each, in new folders, and compare those."""
    if any(group.settings.get("env.id") == "<factory>" for group in groups):
        return []  # no command can name a Python function
    commands, folders = [], []
    for group in groups[:MAX_SUGGESTED_GROUPS]:
        stem = (re.sub(r"[^\w.=]+", "-", group.name).strip("-.")[:80] or "group") + f"-{seeds}-seeds"
        choices = (RUNS / (stem if attempt == 1 else f"{stem}-{attempt}") for attempt in itertools.count(1))
        folders.append(next(str(out) for out in choices if str(out) not in folders and not out.exists()))
        train = train_again(RunFolder(group.runs[0].path))
        commands.append(command_line([*train, "--seeds", str(seeds), "--out", folders[-1]]))
    return [*commands, command_line(["rlcli", "compare", *folders, *options])]


def _names(groups: list[Group]) -> str:
    return text.listing([group.name for group in groups])


def _caveats(leader: Group, rival: Group, everyone: list[Group]) -> str:
    """What makes the contest uneven, as the end of a sentence."""
    caveats = []
    if leader.budget != rival.budget:
        unit = leader.budget.rpartition(" ")[2]
        caveats.append(f"unequal budgets: {leader.budget} against {rival.budget.removesuffix(f' {unit}')}")
    if left_out := sum(len(group.runs) - group.seeds for group in everyone):
        caveats.append(f"not counting {text.count(left_out, 'run')} with no final score")
    return f" ({'; '.join(caveats)})" if caveats else ""


def _evidence(test: PairTest, corrected: bool) -> str:
    p_value = text.probability(test.adjusted_p)
    words = f"p {'< ' + p_value[1:] if p_value.startswith('<') else '= ' + p_value}"
    words += " after Holm's correction" if corrected else ""
    if test.difference.interval is None:
        return f"no seed varied, exact {words}"
    return f"95% interval {text.span(test.difference.interval)}, {words}"


def _one_seed(ranked: list[Group], predicts: bool) -> str:
    leader, rival = ranked[:2]
    singles = [group for group in ranked if group.seeds == 1]
    ahead, behind = text.number(leader.score), text.number(rival.score)
    scores = f"{ahead} against {behind}" if ahead != behind else f"{leader.score} against {rival.score}"
    if leader.score == rival.score:
        outcome = f"{leader.name} and {rival.name} both scored {text.number(leader.score)}"
    elif predicts:
        outcome = f"{leader.name} had a lower value error than {rival.name} ({scores})"
    else:
        outcome = f"{leader.name} scored higher than {rival.name} ({scores})"
    evidence = "one seed a side" if len(singles) == len(ranked) else f"one seed of {_names(singles)}"
    return f"{outcome}, but {evidence} says nothing sure about the method"


def _undecided(open_tests: list[PairTest], pairs: int) -> tuple[str, int | None]:
    """The leader against its nearest rival that it has not beaten."""
    test = open_tests[0]
    leader, rival = test.ahead, test.behind
    opening = f"The data cannot tell {leader.name} from {rival.name}"
    if len(open_tests) > 1:
        opening += f" (or from {len(open_tests) - 1} more)"
    if test.difference.size == 0:
        score = text.number(leader.score)
        if test.difference.interval is None:
            advice = "try fewer steps if both have learned the task, or more if neither has"
            return f"{opening}: both scored {score} on every seed, so {advice}", None
        return f"{opening}: both average {score}", None
    lead = f"it leads by {text.number(test.difference.size)} ({_evidence(test, pairs > 1)})"
    needed = seeds_needed(leader.sample, rival.sample, ALPHA / pairs)
    if test.adjusted_p < ALPHA:  # the few seeds' variance is in doubt, and so is `needed`
        fewer = min(rival, leader, key=lambda group: group.seeds)
        doubt = f"{fewer.seeds} seeds of {fewer.name} can miss a rare failure or success"
        needed = max(USUAL_SEEDS, needed or 0)
        return f"{opening}: {lead}, but {doubt}, so try {needed} seeds a side", needed
    cost = f"about {needed}" if needed else f"more than {MAX_SEEDS:,}"
    return f"{opening}: {lead}, and a gap of that size would take {cost} seeds a side to show", needed


def judge(groups: list[Group], predicts: bool, options: Sequence[str] = ()) -> Verdict:
    """The verdict on groups of one task, given best first. A winner has beaten every other."""
    ranked = [group for group in groups if group.seeds]
    if not ranked:
        return Verdict("No run has a final score, so there is nothing to rank.")
    leader, measure = ranked[0], "value error" if predicts else "return"
    if len(ranked) == 1:
        result = f"{leader.name} has a mean {measure} of {text.number(leader.score)}"
        reason = "there is no other setting" if len(groups) == 1 else "no other group has a final score"
        return Verdict(f"{result} over {text.count(leader.seeds, 'seed')}, and {reason} to rank it against.")

    tests = _test_pairs(ranked)
    own_tests = [test for test in tests if test.ahead is leader]
    beaten = {test.behind for test in own_tests if test.significant}
    contenders = [group for group in ranked if group not in beaten]
    if len(contenders) == 1:
        closest = own_tests[0]
        margin = f"by {text.number(closest.difference.size)} in mean {measure}"
        if len(ranked) == 2:
            claim = f"is better than {closest.behind.name} {margin}"
        else:
            claim = f"is the best of {len(ranked)}, better than the next, {closest.behind.name}, {margin}"
        sentence = f"{leader.name} {claim}: {_evidence(closest, len(tests) > 1)}"
        return Verdict(f"{sentence}{_caveats(leader, closest.behind, groups)}.", leader.name, tests)

    if open_tests := [test for test in own_tests if not test.significant]:
        sentence, needed = _undecided(open_tests, len(tests))
        rival, rerun = open_tests[0].behind, needed
    else:
        sentence, needed = _one_seed(contenders, predicts), None
        rival, rerun = contenders[1], USUAL_SEEDS
    if beaten:
        sentence += f"; {leader.name} does beat {_names([group for group in ranked if group in beaten])}"
    commands = _commands(contenders, rerun, options) if rerun and rerun <= MAX_SUGGESTED_SEEDS else []
    return Verdict(f"{sentence}{_caveats(leader, rival, groups)}.", None, tests, needed, commands)


def with_baselines(verdict: Verdict, groups: list[Group], rivals: list[Played]) -> Verdict:
    """The best group against the baselines, then `verdict` on the groups. A winner has beaten all."""
    ranked = [group for group in groups if group.seeds]
    sides: list[Group | Played] = []
    matches: list[Match] = []
    for group, index in itertools.product(ranked, range(len(rivals))):
        sides.append(group)
        matches.append(
            [(run.record.returns, run.fresh.baselines[index]) for run in group.finished if run.fresh]
        )
    by_score = sorted(rivals, key=lambda rival: -rival.mean_return)
    for ahead, behind in itertools.combinations(by_score, 2):
        sides.append(ahead)
        matches.append([(ahead.returns, behind)])
    tested = list(zip(sides, baselines.contests(matches), strict=True))

    leader, strongest = ranked[0], by_score[0]
    own = [contest for side, contest in tested if side is leader]
    said, winner = baselines.sentence(leader.name, own, leader.seeds), None
    if all(
        contest.significant and contest.is_won == (side is strongest)
        for side, contest in tested
        if side is strongest or contest.name == strongest.name
    ):
        winner = strongest.name
        said = f"{text.printable(winner)} is the best of {len(ranked) + len(rivals)}: {said}"
    else:
        if all(contest.is_won for contest in own):
            winner = verdict.winner if len(ranked) > 1 else leader.name
        said = f"{said} {verdict.sentence}" if len(ranked) > 1 else said
    return replace(verdict, sentence=said, winner=winner, contests=[(side.name, c) for side, c in tested])
