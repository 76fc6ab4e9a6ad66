"""Agents built from a config or from a checkpoint, and the policy that `rlcli.load` returns."""

import copy
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np

from rlcli.agents import registry
from rlcli.agents.base import Agent, Context
from rlcli.agents.shared.memory import recalling
from rlcli.agents.shared.users_agent import UsersAgent
from rlcli.config.schema import AgentSettings, Hardware
from rlcli.config.sources import Draft
from rlcli.config.validation import validate_sections
from rlcli.engines.backend import Backend, choose_backend
from rlcli.errors import DamagedFile, InputError
from rlcli.spaces import Observations, Spaces
from rlcli.state import State
from rlcli.store import checkpoints
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.retention import find_policy

PathLike = str | os.PathLike[str]

_MASK_MISSING = (
    "This policy was trained with action masks, and knows nothing of the actions that they forbade. "
    "Pass mask=info['action_mask'], or mask=env.action_masks()."
)


def build_agent(
    settings: AgentSettings,
    spaces: Spaces,
    backend: Backend,
    followed: "Policy | None",
    seed: int,
    copies: int | None = None,
    sample_observations: Callable[[], np.ndarray] | None = None,
) -> Agent:
    """An agent to train on this many `copies` or, with none, only to act."""
    name = settings.name
    context = Context(
        spaces, copies or 1, seed, backend.device, bool(copies), backend.make_network, sample_observations,
        followed.agent if followed else None,
    )  # fmt: skip
    agent_class = registry.agent_class(name)
    if name in registry.BUILT_IN:
        return agent_class(settings, context)
    return cast(Agent, UsersAgent(agent_class, settings, context))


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


def unfamiliar_code(header: dict[str, Any]) -> list[str]:
    """What acting with this checkpoint would import, its fixed policy included, that needs trust."""
    followed = unfamiliar_code(header["followed"]) if header.get("followed") else []
    return trusting.unfamiliar(header["config"], with_env=False) + followed


def encode_batch(layout: Observations, observations: Any) -> np.ndarray:
    """A Dict or a Tuple of arrays, as a vector environment gives, has the batch within each part."""
    if layout.leaves[0].path and isinstance(observations, dict | tuple):
        count = len(layout.leaves[0].pick(observations))
        observations = [_entry(observations, index) for index in range(count)]
    rows = np.zeros((len(observations), layout.width), np.float32)
    write = layout.writer(row := np.zeros(layout.width, np.float32))
    for index, observation in enumerate(observations):
        try:
            write(observation)
        except (LookupError, TypeError, ValueError):
            layout.encode(observation)  # it says what is wrong
            raise
        rows[index] = row
    return rows


def _entry(batch: Any, index: int) -> Any:
    if isinstance(batch, dict):
        return {key: _entry(part, index) for key, part in batch.items()}
    return tuple(_entry(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]


class Policy:
    """A trained policy over raw observations. `mask` is the environment's action mask, if it has one."""

    def __init__(
        self, checkpoint: Checkpoint, trust: bool, engine: str | None = None, device: str = "cpu"
    ) -> None:
        self.checkpoint, header, path = checkpoint, checkpoint.header, checkpoint.path
        with reading(path):
            trusting.require(trust, path, unfamiliar_code(header))
            is_users = bool(trusting.named_by(header["config"], with_env=False))
            self.spaces = Spaces(header["spaces"])
            self.steps: int = header["steps"]
            self.sampled: bool = header["actions"] == "sampled"  # as its run's evaluation chose
            values = {key: copy.deepcopy(header["config"][key]) for key in ("agent", "seed", "python_path")}
            engine = engine or (header["engine"] if device == "cpu" else "auto")
            values |= {"steps": header["horizon"], "engine": engine, "device": device}
            values |= {} if is_users else {"python_path": None}
            followed = header["followed"] and Checkpoint(
                path, header["followed"], checkpoint.state["followed"]
            )
        self.config = config = validate_sections(Draft(values, origin=str(path)), registry.schema_for)
        engines = registry.agent_class(config.agent.name).engines
        self.backend = choose_backend(
            config.agent, engines, self.spaces, 1, Hardware(config.engine, config.device, 1)
        )
        self.followed = Policy(followed, trust) if followed else None
        with nullcontext() if is_users else reading(path):  # a user's own code keeps its traceback
            self.agent = build_agent(config.agent, self.spaces, self.backend, self.followed, config.seed)
        with reading(path):
            self.agent.restore_policy(checkpoint.state["policy"])
        self._decode, self._rng = self.spaces.actions.decoder(), np.random.default_rng()
        self.reset()

    def reset(self, rows: Any = None) -> None:
        """Start an episode, or one in each of these `rows` of `act_batch`, given as indices or as flags.

        It matters only to a policy with memory.
        """
        if rows is None:
            self._memory, self._batch_memory = self.agent.start_state(1), self.agent.start_state(0)
        elif self._batch_memory.size and np.size(rows):
            try:
                self._batch_memory[np.asarray(rows)] = self.agent.start_state(1)
            except IndexError:
                raise InputError(
                    f"rows must be indices below {len(self._batch_memory)}, or a flag for each of that many."
                ) from None

    def state(self) -> State:
        return {"policy": self.agent.policy_state(), "followed": self.followed and self.followed.state()}

    def _flags(self, masks: Any, count: int) -> np.ndarray:
        actions = self.spaces.actions
        if masks is None:
            if actions.mask_width:
                warnings.warn(_MASK_MISSING, stacklevel=3)
            return np.ones((count, 0), bool)
        flags = np.array(list(map(actions.encode_mask, masks)), bool).reshape(-1, actions.count)
        if len(flags) != count:
            raise InputError(f"There are {count} observations, but {len(flags)} masks.")
        if not actions.leaves_a_choice(flags):
            raise InputError("The mask allows no action.")
        return flags

    def _finite(self, rows: np.ndarray) -> np.ndarray:
        for leaf in self.spaces.observations.leaves:
            if not (leaf.whole or np.isfinite(rows[:, leaf.start // 4 : leaf.stop // 4]).all()):
                raise InputError(f"{leaf.name} holds a NaN or an infinity.")
        return rows

    def _encoded(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = self._finite(self.spaces.observations.encode(observation))
        if mask is None and self.spaces.mask_key:
            mask = observation[self.spaces.mask_key]
        return rows, self._flags(None if mask is None else [mask], 1)

    def _draws(self, rng: np.random.Generator | None, greedy: bool | None) -> np.random.Generator | None:
        samples = (self.sampled or rng is not None) if greedy is None else not greedy
        return (rng or self._rng) if samples else None

    def act(
        self,
        observation: Any,
        mask: Any = None,
        rng: np.random.Generator | None = None,
        greedy: bool | None = None,
    ) -> Any:
        """An action in the environment's own space. It is sampled if the run chose so or `rng` is given."""
        rows, masks = self._encoded(observation, mask)
        actions, self._memory = self.agent.choose_from(self._memory, rows, masks, self._draws(rng, greedy))
        return self._decode(actions[0].tolist())

    def act_batch(
        self,
        observations: Any,
        masks: Any = None,
        rng: np.random.Generator | None = None,
        greedy: bool | None = None,
    ) -> Any:
        """`act` for a list of observations, or for arrays whose first axis is the batch.

        With memory, each row is an episode of its own, which goes on from call to call until `reset`.
        """
        rows = encode_batch(self.spaces.observations, observations)
        if masks is None and (key := self.spaces.mask_key):
            masks = (
                observations[key] if isinstance(observations, dict) else [seen[key] for seen in observations]
            )
        flags = self._flags(masks, len(rows))
        memory = self._batch_memory if self._batch_memory.size else self.agent.start_state(len(rows))
        if len(memory) != len(rows):
            raise InputError(
                f"This policy remembers {len(memory)} episodes, but there are {len(rows)} observations. "
                "Call policy.reset() before changing the size of the batch."
            )
        chosen, self._batch_memory = self.agent.choose_from(
            memory, self._finite(rows), flags, self._draws(rng, greedy)
        )
        return self.spaces.actions.decode_batch(chosen)

    def _asked(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
        """With memory, the question is about the step that `act` would take next, and changes nothing."""
        rows, masks = self._encoded(observation, mask)
        return recalling(self.agent, rows, self._memory), masks

    def value(self, observation: Any, mask: Any = None) -> float:
        """The expected discounted return, in the environment's units."""
        return float(self.agent.value(*self._asked(observation, mask))[0])

    def q_values(self, observation: Any, mask: Any = None) -> np.ndarray:
        """That return after each action, lowest action first."""
        return np.array(self.agent.q_values(*self._asked(observation, mask))[0], float)

    def probabilities(self, observation: Any, mask: Any = None) -> np.ndarray:
        """The chance of each action. Those of a MultiDiscrete's components follow one another."""
        return np.array(self.agent.probabilities(*self._asked(observation, mask))[0], float)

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
