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
    from rlcli.agents.base import Context as Context
    from rlcli.analysis.comparison import compare as compare
    from rlcli.approximators.torch_state import TorchPart as TorchPart
    from rlcli.config.base import Schedule as Schedule
    from rlcli.config.base import Settings as Settings
    from rlcli.config.base import setting as setting
    from rlcli.config.schema import AgentSettings as AgentSettings
    from rlcli.errors import InputError as InputError
    from rlcli.errors import JobError as JobError
    from rlcli.experiments.api import evaluate as evaluate
    from rlcli.experiments.api import resume as resume
    from rlcli.experiments.api import sweep as sweep
    from rlcli.experiments.api import train as train
    from rlcli.experiments.api import tune as tune
    from rlcli.experiments.listing import list_agents as list_agents
    from rlcli.experiments.listing import list_presets as list_presets
    from rlcli.experiments.listing import list_runs as list_runs
    from rlcli.experiments.watching import GroupWatcher as GroupWatcher
    from rlcli.inspection.exporting import export as export
    from rlcli.inspection.plotting import plot as plot
    from rlcli.spaces import Transition as Transition
    from rlcli.training.policy import Policy as Policy
    from rlcli.training.policy import load as load
    from rlcli.training.results import Result as Result
    from rlcli.training.results import Stopped as Stopped
    from rlcli.training.watching import Watcher as Watcher

# Each name is imported on first use, so that `rlcli --help` loads none of the heavy libraries.
_HOMES = {
    "Agent": "rlcli.agents.base",
    "Context": "rlcli.agents.base",
    "compare": "rlcli.analysis.comparison",
    "TorchPart": "rlcli.approximators.torch_state",
    "Schedule": "rlcli.config.base",
    "Settings": "rlcli.config.base",
    "setting": "rlcli.config.base",
    "AgentSettings": "rlcli.config.schema",
    "InputError": "rlcli.errors",
    "JobError": "rlcli.errors",
    "evaluate": "rlcli.experiments.api",
    "resume": "rlcli.experiments.api",
    "sweep": "rlcli.experiments.api",
    "train": "rlcli.experiments.api",
    "tune": "rlcli.experiments.api",
    "list_agents": "rlcli.experiments.listing",
    "list_presets": "rlcli.experiments.listing",
    "list_runs": "rlcli.experiments.listing",
    "GroupWatcher": "rlcli.experiments.watching",
    "export": "rlcli.inspection.exporting",
    "plot": "rlcli.inspection.plotting",
    "Transition": "rlcli.spaces",
    "Policy": "rlcli.training.policy",
    "load": "rlcli.training.policy",
    "Result": "rlcli.training.results",
    "Stopped": "rlcli.training.results",
    "Watcher": "rlcli.training.watching",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlcli' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
