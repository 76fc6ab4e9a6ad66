"""The signals on which a run saves and stops."""

import signal
import sys


def stop_signals() -> list[signal.Signals]:
    """SIGINT, SIGTERM, and the SIGHUP of a closed terminal unless `nohup` has it ignored."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers
