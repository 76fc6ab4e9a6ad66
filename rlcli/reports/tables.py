"""A comparison's tables as plain text cells, for the terminal and the web page to lay out."""

from collections.abc import Callable
from dataclasses import dataclass

from rlcli import text
from rlcli.analysis import curves
from rlcli.analysis.aggregate import MethodScore
from rlcli.analysis.baselines import Played
from rlcli.analysis.groups import Group
from rlcli.analysis.notes import outcome
from rlcli.analysis.settings import differing, telling
from rlcli.analysis.tasks import Task

Columns = dict[str, Callable[[Group], str]]  # each cell's text, by the column's title


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]  # the first cell names the row
    caption: str = ""
    numeric: bool = True  # whether the other cells align to the right

    def as_text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines
        )


def _seeds(group: Group) -> str:
    return str(group.seeds) if group.seeds == len(group.runs) else f"{group.seeds} of {len(group.runs)}"


def _interval(group: Group) -> str:
    return "all equal" if group.seeds > 1 and group.sample.variance == 0 else text.span(group.score_interval)


def _solved(group: Group) -> str:
    return text.MISSING if group.solved is None else f"{group.solved}/{group.seeds}"


def _steps_to_threshold(group: Group) -> str:
    if group.solved is not None and group.steps_to_threshold is None:
        return f">{text.number(group.steps)}"
    return text.number(group.steps_to_threshold)


def _logged_columns(task: Task) -> tuple[Columns, str]:
    """What the runs' logs say of their training, and its caption."""
    columns: Columns = {} if task.predicts else {"best return": lambda group: text.number(group.best_return)}
    caption = ""
    if task.threshold is not None:
        goal = text.number(task.threshold)
        columns |= {
            "solved": _solved,
            f"steps to {goal}": _steps_to_threshold,
            f"seconds to {goal}": lambda group: text.number(group.seconds_to_threshold),
        }
        caption += "Steps and seconds are medians over seeds. " * any(
            group.seeds > 1 for group in task.groups
        )
    columns["AUC"] = lambda group: text.number(task.area(group))
    if any(_steps_to_threshold(group).startswith(">") for group in task.groups):
        caption += "A > means not reached in that many steps. "
    if task.area_steps:
        caption += f"AUC is the mean {curves.LABELS[task.metric]} over steps {text.span(task.area_steps)}."
    return columns, caption


def score_name(task: Task) -> str:
    validates = not task.predicts and all(group.train_return is not None for group in task.groups)
    return f"{'test' if task.rescored else 'validation' if validates else 'final'} {task.measure}"


def summary(task: Task) -> Table:
    columns: Columns = {"seeds": _seeds}
    if validates := any(group.train_return is not None for group in task.groups):
        columns["training return"] = lambda group: text.number(group.train_return)
    if task.rescored and not task.predicts:
        columns[f"{'validation' if validates else 'logged'} return"] = lambda group: text.number(
            group.logged_return
        )
    columns[score := score_name(task)] = lambda group: text.number(group.score)
    if any(group.seeds > 1 for group in task.groups):
        columns["95% interval"] = _interval
    if task.rescored and (fresh := (run := task.rescored[0]).fresh):
        columns |= {} if task.threshold is None else {"solved": _solved}
        episodes = text.count(len(run.record.returns), "episode")
        caption = (
            f"The test is the same {episodes} for all, seed {fresh.seed}. Curves are from the runs' logs."
        )
    else:
        logged, caption = _logged_columns(task)
        columns |= logged

    def cells(entry: Group | Played) -> list[str]:
        if isinstance(entry, Group):
            return [entry.name, *(cell(entry) for cell in columns.values())]
        own = {"seeds": "baseline", score: text.number(entry.mean_return)}
        return [text.printable(entry.name), *(own.get(title, text.MISSING) for title in columns)]

    caption = ("Lower is better. " * task.predicts + caption).strip()
    return Table(task.name, ["", *columns], list(map(cells, task.standings)), caption)


def each_seed(task: Task) -> Table | None:
    """Returns often have two modes, which a mean hides."""
    if all(len(group.runs) == 1 for group in task.groups):
        return None
    rows = []
    for group in task.ranked:
        results = [
            text.number(run.score) if run.score is not None else f"({outcome(run)})" for run in group.runs
        ]
        rows.append([group.name, "  ".join(results)])
    return Table(f"{score_name(task).capitalize()} of each seed, in seed order", [], rows, numeric=False)


def settings(task: Task) -> Table | None:
    """The longer side runs down the page: groups for a sweep, and otherwise settings."""
    all_settings = [group.settings for group in task.groups]
    if not (keys := telling(all_settings)):
        return None
    lines = [["", *map(text.printable, keys)]]
    for group in task.ranked:
        values = [
            text.setting(group.settings[key]) if key in group.settings else text.MISSING for key in keys
        ]
        lines.append([group.name, *values])
    if len(keys) > len(task.groups):
        lines = [list(column) for column in zip(*lines, strict=True)]
    others = keys != differing(all_settings)
    caption = "--json and --csv also list each agent's own settings." if others else ""
    return Table("Settings that differ", lines[0], lines[1:], caption, numeric=False)


def shared_settings(task: Task) -> Table:
    varied = differing([group.settings for group in task.groups])
    shared = {key: value for key, value in task.groups[0].settings.items() if key not in varied}
    rows = [[text.printable(key), text.setting(value)] for key, value in shared.items()]
    return Table("Settings in common", [], rows, numeric=False)


def leader_tests(task: Task) -> Table | None:
    """Needed only where there are more tests than the verdict's sentence quotes."""
    tests = task.verdict.tests
    if len(tests) < 2:
        return None
    rows = [
        [
            test.behind.name,
            text.number(test.difference.size),
            text.span(test.difference.interval),
            text.probability(test.difference.p_value),
            text.probability(test.adjusted_p),
            "yes" if test.significant else "no",
        ]
        for test in tests
        if test.ahead is tests[0].ahead
    ]
    caption = (
        f"Welch's test. Holm's correction covers all {len(tests):,} pairs; the intervals are uncorrected."
    )
    header = ["over", "lead", "95% interval", "p", "Holm p", "beaten"]
    return Table(f"The lead of {tests[0].ahead.name}", header, rows, caption)


def baseline_tests(task: Task) -> Table | None:
    if len(contests := task.verdict.contests) < 2:
        return None
    rows = [
        [
            text.printable(f"{name} over {contest.name}"),
            text.number(contest.difference),
            text.span(contest.interval),
            text.probability(contest.adjusted_p_value),
            "better" if contest.is_won else "worse" if contest.significant else "unclear",
        ]
        for name, contest in contests
    ]
    caption = "Paired by episode. Holm's correction covers these rows; the intervals are uncorrected."
    return Table("Against the baselines", ["", "lead", "95% interval", "Holm p", "verdict"], rows, caption)


def details(task: Task) -> list[Table]:
    return [
        table
        for table in (baseline_tests(task), each_seed(task), settings(task), leader_tests(task))
        if table
    ]


def across_environments(methods: list[MethodScore]) -> Table:
    return Table(
        f"Across {len(methods[0].groups)} environments",
        ["", "IQM", "95% interval"],
        [[method.name, text.number(method.iqm), text.span(method.interval)] for method in methods],
        "Interquartile mean of final returns, scaled in each environment from 0 (its worst seed) to 1 (its "
        "best), with a stratified bootstrap interval. It is a summary and not a test.",
    )


def curve_title(task: Task, shown: int) -> str:
    title = curves.LABELS[task.metric].capitalize()
    if any(len(group.runs) > 1 for group in task.groups):
        title += ", mean over seeds with its 95% interval"
    return title + (f" ({shown} of {len(task.groups)} groups)" if shown < len(task.groups) else "")


def curve_label(group: Group) -> str:
    return group.name if group.seeds else f"{group.name} (unfinished)"
