"""Starting a child process, and the environment variables that rlcli's processes run under."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from typing import Any

# How long idle threads spin before they sleep. Each library reads its variable once, as it is loaded.
# By default they spin for so long that two runs sharing their cores take 20 times longer.
SHORT_SPINS = {"GOMP_SPINCOUNT": "300", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "18"}


@contextmanager
def default_variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Within the block, give these values to the environment variables that have none."""
    added = {name: value for name, value in defaults.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def in_a_safe_folder() -> AbstractContextManager[None]:
    """Work, for a moment, in a folder that does no harm on `sys.path`: the standard library's."""
    return chdir(os.path.dirname(os.__file__))


def start_process(target: Callable[..., None], *args: Any, daemon: bool = False) -> Any:
    """Call `target(*args)` in a new interpreter that imports from this one's `sys.path` alone.

    Python would start the child, and the resource trackers that come with it, with the working
    directory first on their path. That may be the folder of someone else's run.
    """
    from loky.backend import get_context

    context = get_context("loky")  # unlike spawn, it does not run the caller's script again
    given = (os.getcwd(), os.environ.get("PYTHONSAFEPATH", ""), target, args)
    process = context.Process(target=_run, args=given, daemon=daemon)
    # Children inherit -E, with which pipx starts its commands, and then ignore the variable.
    elsewhere = in_a_safe_folder() if sys.flags.ignore_environment else nullcontext()
    with default_variables(SHORT_SPINS | {"PYTHONSAFEPATH": "1"}), elsewhere:
        process.start()
    return process


def _run(folder: str, safe_path: str, target: Callable[..., None], args: tuple[Any, ...]) -> None:
    os.chdir(folder)
    os.environ["PYTHONSAFEPATH"] = safe_path  # a script that an environment starts may import its neighbours
    target(*args)
