"""Showing a run while it trains: a live display on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rlcli.cli.output import console, notice
from rlcli.config.base import budget
from rlcli.text import number
from rlcli.training.watcher import Watcher

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from rlcli.config.schema import Config
    from rlcli.engines.backend import Backend

_BLOCKS = "▁▂▃▄▅▆▇█"
REDRAW_SECONDS = 0.12
_PLAIN_LINES = 10  # in a run, unless a minute passes first


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e12))))


def sparkline(values: Sequence[float], width: int) -> str:
    bins = min(width, len(values))
    parts = [values[i * len(values) // bins : (i + 1) * len(values) // bins] for i in range(bins)]
    means = [sum(part) / len(part) for part in parts]
    low, high = min(means, default=0), max(means, default=0)
    return "".join(_BLOCKS[round((mean - low) / (high - low or 1) * (len(_BLOCKS) - 1))] for mean in means)


def recent_return(returns: list[float]) -> str:
    last = returns[-5:]
    return number(sum(last) / len(last)) if last else "no episode yet"


def live_view(frame: "Callable[[], RenderableType]", transient: bool = False) -> "Live":
    """Redrawn only on request: a refreshing thread would rule out forking workers."""
    from rich.live import Live

    return Live(
        console=console(stderr=True),
        auto_refresh=False,
        transient=transient,
        get_renderable=frame,
    )


class Notices(Watcher):
    def notice(self, text: str) -> None:
        notice(text, "dim")

    def warn(self, text: str) -> None:
        notice(f"Warning: {text}", "yellow")


class PlainDisplay(Notices):
    def __init__(self) -> None:
        self.returns: list[float] = []
        self.evaluation: float | None = None

    def started(self, folder: Path, config: "Config", backend: "Backend", steps: int) -> None:
        self._horizon, self.first, self.steps = config.horizon, steps, steps
        self.began = self.shown_at = time.perf_counter()
        self.shown_steps = steps
        verb = f"Resuming at step {steps:,}:" if steps else "Training"
        notice(
            f"{verb} {config.agent.name} on {config.env.id} for {budget(config.steps, config.stop.seconds)}, "
            f"seed {config.seed}",
            "bold",
        )
        threads = f", {backend.threads} threads" if backend.threads > 1 else ""
        notice(
            f"Engine: {backend.engine} on {backend.device}{threads} ({backend.reason}). Folder: {folder}",
            "dim",
        )

    @property
    def total(self) -> int:
        return self._horizon.steps

    def pace(self) -> str:
        rate = (self.steps - self.first) / (time.perf_counter() - self.began)
        left = duration(max(0, self.total - self.steps) / rate) if rate else "?"
        return f"{rate:,.0f} steps/s, {left} left"

    def advanced(self, steps: int) -> None:
        self.steps = steps

    def logged(self, row: dict[str, float]) -> None:
        self.steps = int(row["step"])
        self.returns += [row["rollout/return"]] if "rollout/return" in row else []
        self.evaluation = row.get("eval/mean_reward", self.evaluation)
        self.show("eval/mean_reward" in row)

    def show(self, evaluated: bool) -> None:
        now = time.perf_counter()
        if (
            evaluated
            or self.steps - self.shown_steps >= self.total / _PLAIN_LINES
            or now - self.shown_at > 60
        ):
            self.shown_at, self.shown_steps = now, self.steps
            score = (
                f"  evaluation {number(self.evaluation)}" if evaluated and self.evaluation is not None else ""
            )
            recent = recent_return(self.returns)
            notice(f"step {self.steps:,}/{self.total:,}  {self.pace()}  return {recent}{score}")


class LiveDisplay(PlainDisplay):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self._stack = stack

    def started(self, folder: Path, config: "Config", backend: "Backend", steps: int) -> None:
        super().started(folder, config, backend, steps)
        self._live = self._stack.enter_context(live_view(self._frame))

    def advanced(self, steps: int) -> None:
        self.steps = steps
        if (now := time.perf_counter()) - self.shown_at > REDRAW_SECONDS:
            self.shown_at = now
            self._live.refresh()

    def show(self, evaluated: bool) -> None:
        self.advanced(self.steps)

    def _frame(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        width = max(10, min(40, console(stderr=True).width - 56))
        grid = Table.grid(padding=(0, 2))
        bar = ProgressBar(self.total, self.steps, width, complete_style="cyan", finished_style="green")
        grid.add_row("steps", bar, f"{self.steps:,}/{self.total:,}  {self.pace()}")
        drawn = max(1, round(width * (self.steps - self.first) / max(1, self.total - self.first)))
        curve = "" if console(stderr=True).options.ascii_only else sparkline(self.returns, min(drawn, width))
        score = "" if self.evaluation is None else f"  evaluation {number(self.evaluation)}"
        grid.add_row("return", Text(curve, "cyan"), f"{recent_return(self.returns)}{score}")
        return grid


@contextmanager
def display() -> Iterator[Watcher]:
    with ExitStack() as stack:
        yield LiveDisplay(stack) if console(stderr=True).is_terminal else PlainDisplay()
