"""Where a run came from: its command, versions and commit."""

import platform
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rlcli.config.secrets import scrubbed
from rlcli.store.folder import RunRecord
from rlcli.text import command_line
from rlcli.training.run import Run

_LIBRARIES = ("rlcli", "gymnasium", "numpy", "numba", "scipy")


def versions(engine: str) -> dict[str, str]:
    """Of the libraries on which a result depends."""
    names = (*_LIBRARIES, "torch") if engine == "torch" else _LIBRARIES
    return {"python": platform.python_version()} | {
        name: str(sys.modules[name].__version__) for name in names if name in sys.modules
    }


def _git_commit() -> str | None:
    with suppress(OSError):
        found = subprocess.run(
            ["git", "rev-parse", "--verify", "--quiet", "HEAD"], capture_output=True, text=True
        )
        return found.stdout.strip() or None
    return None


def new_record(run: Run) -> RunRecord:
    program = "rlcli" if Path(sys.argv[0]).match("rlcli/__main__.py") else Path(sys.argv[0]).name
    return RunRecord(
        command=command_line([program, *map(scrubbed, sys.argv[1:])]).encode(errors="replace").decode(),
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        versions=versions(run.backend.engine),
        git_commit=_git_commit(),
        device=run.backend.device,
        engine=run.backend.engine,
        threads=run.backend.threads,
        single_copy=run.envs.supply.single,
        threshold=run.threshold,
        task_files=run.task_files,
        agent_files=run.agent_files,
    )
