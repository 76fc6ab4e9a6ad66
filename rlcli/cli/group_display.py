"""Showing many runs as they train: a line as each ends and, on a terminal, a live row for each at work."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rlcli.cli.display import REDRAW_SECONDS, Notices, duration, live_view, recent_return
from rlcli.cli.output import console, notice
from rlcli.experiments.group_watcher import GroupWatcher
from rlcli.experiments.varied_settings import describe
from rlcli.text import number, plain

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from rlcli.experiments.study import Trial
    from rlcli.training.results import Result

_QUIET_SECONDS = 60  # after which plain output says how far the live runs are
_MOST_ROWS = 12


@dataclass
class _Progress:
    steps: int
    total: int
    returns: list[float] = field(default_factory=list)


class PlainGroupDisplay(Notices, GroupWatcher):
    def __init__(self) -> None:
        self.live: dict[Path, _Progress] = {}

    def planned(self, folder: Path, summary: str, count: int, unit: str) -> None:
        self.folder, self.count, self.unit, self.ended = folder, count, unit, 0
        self.began = self.shown_at = time.perf_counter()
        notice(summary, "bold")
        notice(f"Folder: {folder}", "dim")

    def name(self, run: Path) -> str:
        return run.relative_to(self.folder).as_posix().removeprefix("trials/")

    def done(self) -> float:
        """The runs or trials that have ended, and the parts done of the live runs."""
        parts = (min(1, run.steps / run.total) for run in self.live.values())
        return self.ended + (sum(parts) if self.unit == "run" else 0)

    def tally(self) -> str:
        done, elapsed = self.done(), time.perf_counter() - self.began
        left = duration(elapsed * max(0, self.count - done) / done) if done else "?"
        return f"{self.ended:,}/{self.count:,} {self.unit}s, {left} left"

    def run_started(self, run: Path, steps: int, total: int) -> None:
        self.live.setdefault(run, _Progress(steps, total)).total = total

    def run_advanced(self, run: Path, steps: int) -> None:
        if run in self.live:
            self.live[run].steps = steps
        self.show()

    def run_logged(self, run: Path, row: dict[str, float]) -> None:
        if run in self.live and "rollout/return" in row:
            self.live[run].returns.append(row["rollout/return"])

    def run_crashed(self, run: Path, traceback: str) -> None:
        notice(f"In {run}:\n{traceback.rstrip()}")

    def run_ended(self, result: "Result") -> None:
        self.live.pop(result.run, None)
        if self.unit != "run" or result.status == "pending":
            return
        if result.status == "failed":
            self._ended(f"{self.name(result.run)} failed: {result.error}", "red")
        elif result.mean_return is None:
            notice(f"{self.name(result.run)} stopped at step {result.steps:,}", "yellow")
        else:
            score = f"return {number(result.mean_return)}"
            score = score if result.value_error is None else f"value error {number(result.value_error)}"
            self._ended(f"{self.name(result.run)}  {score}  in {duration(result.seconds)}")

    def trial_ended(self, trial: "Trial", best: "Trial | None") -> None:
        if trial.score is None or trial.state == "failed":
            self._ended(f"{trial.name} failed  {describe(trial.params)}: {trial.error}", "red")
            return
        mark, style = (" best", "green") if trial is best else ("", None)
        mark, style = (" pruned", "dim") if trial.state == "pruned" else (mark, style)
        self._ended(f"{trial.name}  {number(trial.score)}{mark}  {describe(trial.params)}", style)

    def _ended(self, text: str, style: str | None = None) -> None:
        self.ended, self.shown_at = self.ended + 1, time.perf_counter()
        notice(f"[{self.ended:>{len(str(self.count))}}/{self.count}] {text}", style)

    def show(self) -> None:
        if (now := time.perf_counter()) - self.shown_at > _QUIET_SECONDS:
            self.shown_at, shown = now, list(self.live.items())[:_MOST_ROWS]
            each = ", ".join(f"{self.name(path)} {run.steps / run.total:.0%}" for path, run in shown)
            notice(f"{self.tally()}: {each}")


class LiveGroupDisplay(PlainGroupDisplay):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self._stack = stack
        self._view: Live | None = None

    def planned(self, folder: Path, summary: str, count: int, unit: str) -> None:
        super().planned(folder, summary, count, unit)
        self._view = self._view or self._stack.enter_context(live_view(self._frame, transient=True))
        self._drawn_at = 0.0

    def show(self) -> None:
        if self._view and (now := time.perf_counter()) - self._drawn_at > REDRAW_SECONDS:
            self._drawn_at = now
            self._view.refresh()

    def _frame(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        screen = console(stderr=True)
        width = max(10, min(30, screen.width - 66))
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, max_width=max(8, screen.width - width - 38))
        rows = list(self.live.items())[: max(0, min(_MOST_ROWS, screen.height - 3))]
        for path, run in rows:
            bar = ProgressBar(run.total, run.steps, width, complete_style="cyan", finished_style="cyan")
            grid.add_row(plain(self.name(path)), bar, f"{run.steps:,}  return {recent_return(run.returns)}")
        if hidden := len(self.live) - len(rows):
            grid.add_row(Text(f"and {hidden} more", "dim"))
        bar = ProgressBar(self.count, self.done(), width, complete_style="green", finished_style="green")
        grid.add_row(Text("all", "bold"), bar, self.tally())
        return grid


@contextmanager
def group_display() -> Iterator[GroupWatcher]:
    with ExitStack() as stack:
        yield LiveGroupDisplay(stack) if console(stderr=True).is_terminal else PlainGroupDisplay()
