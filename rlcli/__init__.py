"""Train, evaluate and compare reinforcement-learning agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rlcli.analysis.comparison import compare as compare
    from rlcli.errors import InputError as InputError
    from rlcli.errors import JobError as JobError

# Each name is imported on first use, so that `rlcli --help` loads none of the heavy libraries.
_HOMES = {
    "compare": "rlcli.analysis.comparison",
    "InputError": "rlcli.errors",
    "JobError": "rlcli.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlcli' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
