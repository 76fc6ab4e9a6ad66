"""Memory for the policy-gradient agents: a GRU in each network, and the state that they carry together.

The networks remain functions of rows (see `engines.recurrent`), and the rollout links its rows in time.
"""

from dataclasses import replace

import numpy as np

from rlcli.agents.base import Agent, Context
from rlcli.engines.architecture import Architecture
from rlcli.engines.inputs import Inputs
from rlcli.engines.recurrent import Recurrent, with_states

NO_SINGLE_ANSWER = (
    "This policy has memory, so its values and actions depend on the episode so far, not on one observation."
)


class Memory:
    def __init__(self, width: int, inputs: Inputs, context: Context) -> None:
        self._each, self._inputs, self._make_network = width, inputs, context.make_network
        self.networks: list[Recurrent] = []  # the actor, then any critic. Their states lie in reverse order

    @property
    def width(self) -> int:
        """Of the whole state."""
        return self._each * len(self.networks)

    def make_network(self, architecture: Architecture, rng: np.random.Generator | None) -> Recurrent:
        architecture = replace(architecture, memory=self._each, states_from_end=self.width + self._each)
        network = self._make_network(architecture, rng)
        assert isinstance(network, Recurrent)
        self.networks.append(network)
        return network

    def advance(self, inputs: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that the networks read, the actor's outputs, and the states for the next step."""
        rows = with_states(inputs, states)
        outputs, after = zip(*[network.advance(rows) for network in reversed(self.networks)], strict=True)
        return rows, outputs[-1], np.concatenate(after, axis=1)

    def rows(self, observations: np.ndarray) -> np.ndarray:
        """What the networks read, from observations that are each followed by a state: see `recalling`."""
        width = self._inputs.layout.width
        if observations.shape[1] == width:
            raise NotImplementedError(NO_SINGLE_ANSWER)
        return with_states(self._inputs(observations[:, :width].copy()), observations[:, width:])


def memory_of(agent: Agent) -> Memory | None:
    memory = getattr(agent, "recurrence", None)
    return memory if isinstance(memory, Memory) else None


def recalling(agent: Agent, observations: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The observations as this agent's `value`, `q_values` and `probabilities` take them."""
    return np.concatenate([observations, states], axis=1) if memory_of(agent) else observations
