"""Train, evaluate and compare reinforcement-learning agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlcli.processes import SHORT_SPINS, default_variables

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rlcli.agents.base import Agent as Agent
    from rlcli.agents.base import Context as Context
    from rlcli.api import evaluate as evaluate
    from rlcli.api import resume as resume
    from rlcli.api import sweep as sweep
    from rlcli.api import train as train
    from rlcli.api import tune as tune
    from rlcli.config.base import Schedule as Schedule
    from rlcli.config.base import Settings as Settings
    from rlcli.config.base import setting as setting
    from rlcli.config.schema import AgentSettings as AgentSettings
    from rlcli.engines.torch.state import TorchPart as TorchPart
    from rlcli.errors import InputError as InputError
    from rlcli.errors import JobError as JobError
    from rlcli.evaluation.policy import Policy as Policy
    from rlcli.evaluation.policy import load as load
    from rlcli.experiments.group_watcher import GroupWatcher as GroupWatcher
    from rlcli.experiments.listing import list_agents as list_agents
    from rlcli.experiments.listing import list_presets as list_presets
    from rlcli.experiments.listing import list_runs as list_runs
    from rlcli.exporting.checked import export as export
    from rlcli.reports.comparison import compare as compare
    from rlcli.reports.plotting import plot as plot
    from rlcli.spaces import Transition as Transition
    from rlcli.torch_base.replay import ReplayAgent as ReplayAgent
    from rlcli.torch_base.replay import ReplayBatch as ReplayBatch
    from rlcli.torch_base.rollout import RolloutAgent as RolloutAgent
    from rlcli.torch_base.rollout import RolloutBatch as RolloutBatch
    from rlcli.training.results import Result as Result
    from rlcli.training.results import Stopped as Stopped
    from rlcli.training.watcher import Watcher as Watcher

# Each name is imported on first use, so that `rlcli --help` loads none of the heavy libraries.
_HOMES = {
    "Agent": "rlcli.agents.base",
    "Context": "rlcli.agents.base",
    "compare": "rlcli.reports.comparison",
    "TorchPart": "rlcli.engines.torch.state",
    "ReplayAgent": "rlcli.torch_base.replay",
    "ReplayBatch": "rlcli.torch_base.replay",
    "RolloutAgent": "rlcli.torch_base.rollout",
    "RolloutBatch": "rlcli.torch_base.rollout",
    "Schedule": "rlcli.config.base",
    "Settings": "rlcli.config.base",
    "setting": "rlcli.config.base",
    "AgentSettings": "rlcli.config.schema",
    "InputError": "rlcli.errors",
    "JobError": "rlcli.errors",
    "evaluate": "rlcli.api",
    "resume": "rlcli.api",
    "sweep": "rlcli.api",
    "train": "rlcli.api",
    "tune": "rlcli.api",
    "list_agents": "rlcli.experiments.listing",
    "list_presets": "rlcli.experiments.listing",
    "list_runs": "rlcli.experiments.listing",
    "GroupWatcher": "rlcli.experiments.group_watcher",
    "export": "rlcli.exporting.checked",
    "plot": "rlcli.reports.plotting",
    "Transition": "rlcli.spaces",
    "Policy": "rlcli.evaluation.policy",
    "load": "rlcli.evaluation.policy",
    "Result": "rlcli.training.results",
    "Stopped": "rlcli.training.results",
    "Watcher": "rlcli.training.watcher",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlcli' has no attribute {name!r}")
    with default_variables(SHORT_SPINS):  # for NumPy's BLAS, if this is what loads it
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
