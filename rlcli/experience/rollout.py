"""On-policy experience, [time, copy], and the returns and advantages computed from it."""

from collections.abc import Callable, Iterator

import numpy as np

from rlcli.compiling import kernel, rule
from rlcli.engines.inputs import Inputs
from rlcli.engines.recurrent import LINK, with_states
from rlcli.experience import sequences
from rlcli.experience.rewards import RewardScale
from rlcli.spaces import Actions, Transition
from rlcli.state import State, Stateful, fill, require_memory


class Rollout(Stateful):
    _COLUMNS = ("inputs", "masks", "actions", "rewards", "terminated", "truncated", "last_inputs")

    def __init__(self, inputs: Inputs, actions: Actions, copies: int, steps: int, memory: int = 0) -> None:
        """It is `ready` with `steps` of each copy, and grows if it is given more.

        With `memory`, each copy carries a state that wide, and the inputs are rows as in `engines.recurrent`.
        """
        width = inputs.width + (memory and memory + 1)
        size = steps * copies * (8 * width + 4 * actions.width + actions.mask_width + 10)
        require_memory(
            size, f"A rollout of {steps * copies:,} steps", "Lower agent.rollout_steps or env.num_envs."
        )
        self._prepare, self._steps = inputs, steps
        self.length = 0
        self.inputs = np.zeros((steps, copies, width), np.float32)
        self.masks = np.zeros((steps, copies, actions.mask_width), bool)
        self.actions = np.zeros((steps, copies, actions.width), np.float32)
        self.rewards = np.zeros((steps, copies))
        self.terminated = np.zeros((steps, copies), bool)
        self.truncated = np.zeros((steps, copies), bool)
        self.last_inputs = np.zeros(self.inputs.shape, np.float32)  # the next inputs, where truncated
        self._next_observations: np.ndarray = np.zeros(0)  # where the copies stood when it became ready
        self.states = np.zeros((copies, memory), np.float32)  # what each copy brings to its next step
        if memory:
            self.saved += ("states",)

    @property
    def ready(self) -> bool:
        return self.length >= self._steps

    def begin(self, inputs: np.ndarray) -> None:
        """Record the inputs that the coming actions were chosen from."""
        if self.length == len(self.inputs):
            self._grow()
        self.inputs[self.length] = inputs

    def add(self, step: Transition, rewards: np.ndarray) -> None:
        t = self.length
        self.actions[t], self.rewards[t] = step.actions, rewards
        if step.masks.size:
            self.masks[t] = step.masks
        self.length += 1
        for copy in step.ended:
            if step.terminated[copy]:
                self.terminated[t, copy] = True
            else:
                self._truncate([copy], step.next_observations)
            self.states[copy] = 0
        if self.ready:
            self._next_observations = step.next_observations.copy()

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> list[int]:
        """Cut these copies' unfinished episodes short at `observations`. Returns those that had one."""
        t, cut = self.length - 1, []
        if self.length:
            cut = [copy for copy in copies if not (self.terminated[t, copy] or self.truncated[t, copy])]
            self._truncate(cut, observations)
        self.states[copies] = 0
        return cut

    def _truncate(self, copies: list[int], observations: np.ndarray) -> None:
        self.truncated[self.length - 1, copies] = True
        self.last_inputs[self.length - 1, copies] = self._next_inputs(observations, copies)

    def _next_inputs(self, observations: np.ndarray, copies: list[int] | slice) -> np.ndarray:
        inputs = self._prepare(observations[copies])
        return with_states(inputs, self.states[copies]) if self.states.size else inputs

    def clear(self) -> None:
        self.drop(self.length)

    def drop(self, steps: int) -> None:
        """Forget the oldest steps."""
        kept = self.length - steps
        if kept:
            for name in self._COLUMNS:
                getattr(self, name)[:kept] = getattr(self, name)[steps : self.length]
        self.terminated[kept:] = self.truncated[kept:] = False
        self.length = kept

    def flat(self, column: np.ndarray) -> np.ndarray:
        """A column with one row for each step of each copy."""
        return column[: self.length].reshape(self.length * column.shape[1], *column.shape[2:])

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The flat inputs, masks and actions."""
        if self.states.size:
            self.link(np.arange(self.length * len(self.states)))
        return self.flat(self.inputs), self.flat(self.masks), self.flat(self.actions)

    def link(self, order: np.ndarray) -> None:
        """Prepare the flat inputs of a policy with memory to be taken in this order."""
        self.flat(self.inputs)[order, LINK] = sequences.links(order, self._continues())

    def _continues(self) -> np.ndarray:
        continues = np.roll(~(self.terminated | self.truncated)[: self.length], 1, axis=0)
        continues[0] = False
        return continues

    def shuffled(
        self, columns: list[np.ndarray], size: int, longest: int, rng: np.random.Generator
    ) -> Iterator[list[np.ndarray]]:
        """`minibatches` of flat columns. With memory, up to `longest` steps of an episode stay together."""
        if not self.states.size or len(columns[0]) <= size:
            return minibatches(columns, size, rng)
        self.link(order := sequences.shuffled(self._continues(), longest, size, rng))
        return _taken(columns, size, order)

    def advantages(
        self,
        values: np.ndarray,
        value_of: Callable[[np.ndarray], np.ndarray],
        scale: RewardScale,
        gamma: float,
        gae_lambda: float,
    ) -> np.ndarray:
        """GAE for each flat row of a ready rollout, given its value and a function from inputs to values."""
        t = self.length
        cut = self.truncated[:t]
        beyond = self._next_inputs(self._next_observations, slice(None))
        beyond_values = value_of(np.concatenate([self.last_inputs[:t][cut], beyond]) if cut.any() else beyond)
        advantages = np.empty((t, cut.shape[1]), np.float32)
        generalized_advantages(
            scale.in_units(self.rewards[:t]), values.reshape(t, -1).copy(), beyond_values.copy(),
            self.terminated, self.truncated, gamma, gae_lambda, advantages,
        )  # fmt: skip
        return advantages.ravel()

    def _grow(self) -> None:
        for name in self._COLUMNS:
            column = getattr(self, name)
            setattr(self, name, np.concatenate([column, np.zeros_like(column)]))

    def state(self) -> State:
        return super().state() | {name: getattr(self, name)[: self.length] for name in self._COLUMNS}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.length = state["rewards"].shape[0]
        while self.length > len(self.inputs):
            self._grow()
        for name in self._COLUMNS:
            fill(getattr(self, name)[: self.length], state[name])


def minibatches(
    columns: list[np.ndarray], size: int, rng: np.random.Generator | None = None
) -> Iterator[list[np.ndarray]]:
    """One pass over the columns' rows, `size` at a time, shuffled if given `rng`."""
    rows = len(columns[0])
    if rng and rows > size:  # one batch is the same in any order
        return _taken(columns, size, rng.permutation(rows))
    return ([column[start : start + size] for column in columns] for start in range(0, rows, size))


def _taken(columns: list[np.ndarray], size: int, order: np.ndarray) -> Iterator[list[np.ndarray]]:
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        yield [column.take(chosen, axis=0) for column in columns]


@kernel
def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    beyond_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
    advantages: np.ndarray,
) -> None:
    """A_t = delta_t + gamma lambda A_t+1 within an episode, where delta_t = r + gamma V(s') - V(s).

    `beyond_values` holds V(s') for each truncation in order, then for each copy's last step.
    """
    steps, copies = advantages.shape
    cut = len(beyond_values) - copies
    for t in range(steps - 1, -1, -1):
        for i in range(copies - 1, -1, -1):
            next_value, later = 0.0, 0.0
            if truncated[t, i]:
                cut -= 1
                next_value = beyond_values[cut]
            elif not terminated[t, i] and t == steps - 1:
                next_value = beyond_values[len(beyond_values) - copies + i]
            elif not terminated[t, i]:
                next_value, later = values[t + 1, i], advantages[t + 1, i]
            delta = rewards[t, i] + gamma * next_value - values[t, i]
            advantages[t, i] = delta + gamma * gae_lambda * later


@rule
def explained_variance(values: np.ndarray, targets: np.ndarray) -> float:
    """1 for a perfect critic, 0 for one no better than a constant, and NaN where the targets are equal."""
    spread = targets.var()
    return 1 - (targets - values).var() / spread if spread > 0 else np.nan
