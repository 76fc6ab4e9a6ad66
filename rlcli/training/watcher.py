"""How a run tells its caller what is happening, and how it is asked to stop."""

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from rlcli.signals import stop_signals

if TYPE_CHECKING:
    from rlcli.config.schema import Config
    from rlcli.engines.backend import Backend


class Watcher:
    """Hears from a run. This one is silent except for warnings; the command line's draws the display."""

    def started(self, folder: Path, config: "Config", backend: "Backend", steps: int) -> None:
        """Training begins, or resumes, at `steps`."""

    def advanced(self, steps: int) -> None:
        """Called several times a second."""

    def logged(self, row: dict[str, float]) -> None:
        """A row was added to the metrics."""

    def notice(self, text: str) -> None:
        """Something worth a line."""

    def warn(self, text: str) -> None:
        """Something that the user must not miss."""
        warnings.warn(text, stacklevel=2)


@dataclass
class StopRequest:
    wanted: bool = False
    signal: int | None = None


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Each of `stop_signals` asks for a stop at the next step. A third one gives up waiting for it."""
    request, count = StopRequest(), 0

    def handle(number: int, _: FrameType | None) -> None:
        nonlocal count
        request.wanted, request.signal, count = True, request.signal or number, count + 1
        if count >= 3:  # not the second: a launcher often forwards the one that the terminal also sent
            raise KeyboardInterrupt

    numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)  # None if it was set outside Python
