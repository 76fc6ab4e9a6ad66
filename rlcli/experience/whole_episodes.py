"""A rollout for Monte Carlo methods: it hands out steps once their returns are known."""

import math
from typing import NamedTuple

import numpy as np

from rlcli.compiling import kernel
from rlcli.engines.inputs import Inputs
from rlcli.experience.rewards import RewardScale
from rlcli.experience.rollout import Rollout
from rlcli.spaces import Actions, Transition

_NEGLIGIBLE_DISCOUNT = 1e-3
_FIRST_ROOM = 64


class Steps(NamedTuple):
    """A row for each step. Returns are in the reward scale's units."""

    inputs: np.ndarray
    masks: np.ndarray
    actions: np.ndarray
    to_go: np.ndarray  # the discounted rewards from the step on
    episode_return: np.ndarray  # `to_go` of its episode's first step
    is_last: np.ndarray  # of its episode


class WholeEpisodes(Rollout):
    """Episodes that are still running stay for a later update.

    One that may never end is handed out in pieces, each of which counts as an episode: a step's return
    is known once the discount has made the rest negligible.
    """

    saved = ("finished", "used", "known")

    def __init__(
        self, inputs: Inputs, actions: Actions, copies: int, episodes: int, gamma: float, memory: int = 0
    ) -> None:
        super().__init__(inputs, actions, copies, _FIRST_ROOM, memory)
        self._episodes, self._gamma = episodes, gamma
        self._horizon = math.inf
        if gamma < 1:
            self._horizon = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, max(gamma, _NEGLIGIBLE_DISCOUNT)))
        self.finished = 0  # episodes that wait
        self.used = np.zeros(copies, np.int64)  # each copy's steps before this one have been handed out
        self.known = np.zeros(copies, np.int64)  # and those before this one have known returns

    @property
    def ready(self) -> bool:
        return self.finished >= self._episodes

    def add(self, step: Transition, rewards: np.ndarray) -> None:
        super().add(step, rewards)
        if step.ended:
            self._finish(step.ended, self.length)
        if self.length >= 2 * self._horizon:
            endless = np.flatnonzero(self.known <= self.length - 2 * self._horizon)
            self._finish(endless.tolist(), self.length - int(self._horizon))

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> list[int]:
        self._finish(cut := super().abandon_episodes(copies, observations), self.length)
        return cut

    def _finish(self, copies: list[int], until: int) -> None:
        self.finished += len(copies)
        self.known[copies] = until

    def steps(self, scale: RewardScale) -> Steps:
        """The steps of the `finished` episodes."""
        ended = (self.terminated | self.truncated)[: self.length]
        to_go, episode_return = np.empty((2, *ended.shape), np.float32)
        _sum_rewards(scale.in_units(self.rewards[: self.length]), ended, self._gamma, to_go, episode_return)
        time = np.arange(self.length)[:, None]
        rows = np.flatnonzero((self.used <= time) & (time < self.known))
        if self.states.size:
            self.link(rows)
        columns = (self.inputs, self.masks, self.actions, to_go, episode_return, ended)
        return Steps(*(self.flat(column)[rows] for column in columns))

    def clear(self) -> None:
        """Forget the `finished` episodes."""
        self.drop(spent := int(self.known.min()))
        self.known -= spent
        self.used[:], self.finished = self.known, 0


@kernel
def _sum_rewards(
    rewards: np.ndarray, ended: np.ndarray, gamma: float, to_go: np.ndarray, episode_return: np.ndarray
) -> None:
    steps, copies = ended.shape
    for i in range(copies):
        later = 0.0
        for t in range(steps - 1, -1, -1):
            to_go[t, i] = later = rewards[t, i] + (0.0 if ended[t, i] else gamma * later)
        for t in range(steps):
            episode_return[t, i] = to_go[t, i] if t == 0 or ended[t - 1, i] else episode_return[t - 1, i]
