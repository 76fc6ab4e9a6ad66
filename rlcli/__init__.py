"""Train, evaluate and compare reinforcement-learning agents."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# By default torch's idle threads spin for so long that two runs sharing their cores take 20 times longer.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")

if TYPE_CHECKING:
    from rlcli.agents.base import Agent as Agent
    from rlcli.analysis.comparison import compare as compare
    from rlcli.approximators.torch_state import TorchPart as TorchPart
    from rlcli.config.base import Schedule as Schedule
    from rlcli.config.base import Settings as Settings
    from rlcli.config.schema import AgentSettings as AgentSettings
    from rlcli.errors import InputError as InputError
    from rlcli.errors import JobError as JobError
    from rlcli.experiments.api import evaluate as evaluate
    from rlcli.experiments.api import resume as resume
    from rlcli.experiments.api import train as train
    from rlcli.training.policy import Policy as Policy
    from rlcli.training.policy import load as load

# Each name is imported on first use, so that `rlcli --help` loads none of the heavy libraries.
_HOMES = {
    "Agent": "rlcli.agents.base",
    "AgentSettings": "rlcli.config.schema",
    "Settings": "rlcli.config.base",
    "Schedule": "rlcli.config.base",
    "TorchPart": "rlcli.approximators.torch_state",
    "train": "rlcli.experiments.api",
    "resume": "rlcli.experiments.api",
    "evaluate": "rlcli.experiments.api",
    "load": "rlcli.training.policy",
    "Policy": "rlcli.training.policy",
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
