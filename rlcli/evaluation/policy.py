"""Agents built from a config or from a checkpoint, and the policy that `rlcli.load` returns."""

import copy
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.agents import registry
from rlcli.agents.base import Agent, Context
from rlcli.agents.shared.users_agent import checked_agent
from rlcli.config.schema import Config
from rlcli.config.sources import Draft
from rlcli.config.validation import validate
from rlcli.engines.backend import Backend, choose_backend
from rlcli.errors import DamagedFile, InputError
from rlcli.spaces import Spaces
from rlcli.state import State
from rlcli.store import checkpoints
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.retention import find_policy

PathLike = str | os.PathLike[str]

_MASK_MISSING = (
    "This policy was trained with action masks, and knows nothing of the actions that they forbade. "
    "Pass mask=info['action_mask']."
)


def build_agent(
    config: Config,
    spaces: Spaces,
    backend: Backend,
    followed: "Policy | None",
    training: bool,
    sample_observations: Callable[[], np.ndarray] | None = None,
) -> Agent:
    name, copies = config.agent.name, config.env.num_envs if training else 1
    context = Context(
        spaces, copies, config.seed, backend.device, training, backend.make_network, sample_observations,
        followed.agent if followed else None,
    )  # fmt: skip
    agent_class = registry.agent_class(name)
    if name in registry.BUILT_IN:
        return agent_class(config.agent, context)
    return checked_agent(agent_class, config.agent, context)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A whole file whose contents do not fit together was not written by rlcli."""
    try:
        yield
    except DamagedFile as error:
        raise DamagedFile(f"{path} does not match its config: {error}.") from None
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedFile(f"{path} does not hold what its config calls for: {error!r}.") from None


def code_named_by(header: dict[str, Any]) -> list[str]:
    """What acting with this checkpoint would import, its fixed policy included."""
    followed = code_named_by(header["followed"]) if header.get("followed") else []
    return trusting.named_by(header["config"], with_env=False) + followed


class Policy:
    """A trained policy over single raw observations. `mask` is the environment's `info["action_mask"]`."""

    def __init__(
        self, checkpoint: Checkpoint, trust: bool, engine: str | None = None, device: str = "cpu"
    ) -> None:
        self.checkpoint, header, path = checkpoint, checkpoint.header, checkpoint.path
        with reading(path):
            named = code_named_by(header)
            trusting.require(trust, path, named)
            self.spaces = Spaces(header["spaces"])
            self.steps: int = header["steps"]
            values = copy.deepcopy(header["config"])
            engine = engine or (header["engine"] if device == "cpu" else "auto")
            values |= {"engine": engine, "device": device}
            # The environment's code is not needed, so nothing of it may be looked up.
            values |= {"env": {"id": "unused"}, "python_path": values["python_path"] if named else None}
            followed = header["followed"] and Checkpoint(
                path, header["followed"], checkpoint.state["followed"]
            )
        self.config = validate(Draft(values, origin=str(path)), registry.schema_for)
        self.backend = choose_backend(
            self.config.agent,
            registry.agent_class(self.config.agent.name).engines,
            self.spaces,
            1,
            self.config.hardware._replace(threads=1),
        )
        self.followed = Policy(followed, trust) if followed else None
        with nullcontext() if named else reading(path):  # a user's own code keeps its traceback
            self.agent = build_agent(self.config, self.spaces, self.backend, self.followed, training=False)
        with reading(path):
            self.agent.restore_policy(checkpoint.state["policy"])
        self._decode = self.spaces.actions.decoder()

    def state(self) -> State:
        return {"policy": self.agent.policy_state(), "followed": self.followed and self.followed.state()}

    def _encoded(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
        actions = self.spaces.actions
        if mask is None and actions.mask_width:
            warnings.warn(_MASK_MISSING, stacklevel=3)
        masks = np.ones((1, 0), bool) if mask is None else actions.encode_mask(mask)[None]
        if masks.size and not masks.any():
            raise InputError("The mask allows no action.")
        rows = self.spaces.observations.encode(observation)
        for leaf in self.spaces.observations.leaves:
            if not (leaf.whole or np.isfinite(rows[0, leaf.start // 4 : leaf.stop // 4]).all()):
                raise InputError(f"{leaf.name} holds a NaN or an infinity.")
        return rows, masks

    def act(self, observation: Any, mask: Any = None, rng: np.random.Generator | None = None) -> Any:
        """The greedy action in the environment's own action space, or a sampled one if given `rng`."""
        return self._decode(self.agent.choose(*self._encoded(observation, mask), rng)[0].tolist())

    def value(self, observation: Any, mask: Any = None) -> float:
        """The expected discounted return, in the environment's units."""
        return float(self.agent.value(*self._encoded(observation, mask))[0])

    def q_values(self, observation: Any, mask: Any = None) -> np.ndarray:
        """That return after each action, lowest action first."""
        return np.array(self.agent.q_values(*self._encoded(observation, mask))[0], float)

    def probabilities(self, observation: Any, mask: Any = None) -> np.ndarray:
        """The chance of each action. Those of a MultiDiscrete's components follow one another."""
        return np.array(self.agent.probabilities(*self._encoded(observation, mask))[0], float)

    def __repr__(self) -> str:
        name = self.config.agent.name
        return f"<rlcli.Policy: {name} after {self.steps:,} steps, from {self.checkpoint.path}>"


def load(
    path: PathLike, *, best: bool = False, trust: bool = False, engine: str | None = None, device: str = "cpu"
) -> Policy:
    """The policy in a checkpoint, or a run's final one. It needs no environment.

    `engine` defaults to the one that trained it. `trust` allows importing a network or agent that it names.
    """
    return Policy(checkpoints.load(find_policy(Path(path), best)), trust, engine, device)
