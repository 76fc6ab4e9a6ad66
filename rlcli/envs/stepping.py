"""Stepping copies of an environment together."""

import numbers
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlcli.compiling import kernel
from rlcli.envs.check import checked_step
from rlcli.envs.masks import mask_in
from rlcli.errors import NotFinite
from rlcli.spaces import OutsideSpace, Spaces, Transition

MOST_REMEMBERED = 4_000_000  # numbers of one episode's actions; a longer episode cannot be replayed


def episode_seed(seeds: np.random.Generator) -> int:
    return int(seeds.bit_generator.random_raw()) >> 33


class Copy:
    """One environment and its episode so far. Its seed and actions are enough to replay that."""

    __slots__ = ("actions", "env", "index", "length", "score", "seed", "step", "write", "write_spare")

    def __init__(self, index: int, env: Any, writers: list[Callable[[Any], None]]) -> None:
        self.index, self.env, self.step = index, env, env.step
        self.write, self.write_spare = writers
        self.seed, self.length, self.score, self.actions = 0, 0, 0.0, array("f")


class Environments:
    """Call `step`, hand its transition on, then call `reset_ended`. Every episode has a seed of its own."""

    def __init__(
        self, envs: Sequence[Any], spaces: Spaces, seeds: np.random.Generator, info_keys: Sequence[str] = ()
    ) -> None:
        self.spaces, self.seeds = spaces, seeds
        self.finished: list[tuple[float, int]] = []
        self.info_totals = {key: [0.0, 0] for key in info_keys}
        self._step = step = Transition(spaces, len(envs))
        # The two observation arrays swap places at each step, and so do the writers into them.
        self.observations, self.masks = step.next_observations, step.next_masks
        self.copies = [
            Copy(
                i,
                env,
                [spaces.observations.writer(rows[i]) for rows in (self.observations, step.observations)],
            )
            for i, env in enumerate(envs)
        ]
        self._decode = spaces.actions.decoder()
        self._reads_info = bool(spaces.actions.mask_width or info_keys)
        self._floats = np.array(
            [(leaf.start // 4, leaf.stop // 4) for leaf in spaces.observations.leaves if not leaf.whole],
            np.int64,
        ).reshape(-1, 2)

    def reset(self) -> None:
        self._begin_episodes(range(len(self.copies)))

    def _begin_episodes(self, copies: Sequence[int]) -> None:
        for index in copies:
            self._begin(self.copies[index], episode_seed(self.seeds))
        self._check_observations("reset")

    def _begin(self, copy: Copy, seed: int) -> None:
        copy.seed, copy.length, copy.score, copy.actions = seed, 0, 0.0, array("f")
        observation, info = copy.env.reset(seed=seed)
        copy.write(observation)
        if self.masks.size:
            self._read_mask(copy.index, info, False)

    def step(self, actions: np.ndarray) -> Transition:
        step, rows, decode = self._step, actions.tolist(), self._decode
        step.actions, rewards = actions, step.rewards
        step.observations, step.next_observations = step.next_observations, step.observations
        step.masks, step.next_masks = step.next_masks, step.masks
        self.observations, self.masks = step.next_observations, step.next_masks
        for copy in self.copies:
            row = rows[index := copy.index]
            result = copy.step(decode(row))
            try:
                observation, reward, terminated, truncated, info = result
                reward, ended, has_mask = float(reward), bool(terminated or truncated), "action_mask" in info
            except (TypeError, ValueError):
                observation, reward, terminated, truncated, info = checked_step(result)
                ended, has_mask = terminated or truncated, "action_mask" in info
            rewards[index] = reward
            if has_mask or self._reads_info:
                self._read_info(index, info, ended)
            copy.write, copy.write_spare = copy.write_spare, copy.write
            copy.write(observation)
            if not -3e38 < reward < 3e38:  # float32's range
                raise NotFinite(f"the environment's step returned a reward of {reward}")
            copy.score += reward
            copy.length += 1
            if len(copy.actions) < MOST_REMEMBERED:
                copy.actions.fromlist(row)
            if ended:
                (step.terminated if terminated else step.truncated)[index] = True
                step.ended.append(index)
                self.finished.append((copy.score, copy.length))
        if _first_not_finite(self.observations, self._floats) >= 0:
            self._check_observations("step")
        return step

    def reset_ended(self) -> None:
        step = self._step
        ended, step.ended = step.ended, []
        for index in ended:
            step.terminated[index] = step.truncated[index] = False
        self._begin_episodes(ended)

    def _check_observations(self, source: str) -> None:
        if (word := _first_not_finite(self.observations, self._floats)) >= 0:
            copy, column = divmod(word, self.observations.shape[1])
            leaf = next(
                leaf for leaf in self.spaces.observations.leaves if leaf.start <= 4 * column < leaf.stop
            )
            found = f"{leaf.name}[{column - leaf.start // 4}] = {self.observations[copy, column]}"
            raise NotFinite(f"the environment's {source} returned {found}")

    def _read_info(self, index: int, info: dict[str, Any], ended: bool) -> None:
        if self.masks.size:
            self._read_mask(index, info, ended)
        elif info.get("action_mask") is not None and not self.spaces.actions.continuous:
            raise OutsideSpace("info holds an action_mask now, but not at first. Return one from reset too")
        for key, total in self.info_totals.items():
            value = info.get(key)
            if isinstance(value, numbers.Real | np.bool_) or (
                isinstance(value, np.ndarray) and value.size == 1
            ):
                total[0] += float(np.asarray(value).item())
                total[1] += 1

    def _read_mask(self, index: int, info: dict[str, Any], ended: bool) -> None:
        mask = mask_in(info)
        self.masks[index] = True if mask is None else self.spaces.actions.encode_mask(mask)
        if not _each_has_a_choice(self.masks, index, self.spaces.actions.choices):
            if not ended:
                raise OutsideSpace("action_mask allows no action, yet the episode goes on")
            self.masks[index] = True


@kernel
def _first_not_finite(rows: np.ndarray, spans: np.ndarray) -> int:
    """The flat index of the first NaN or infinity within these spans of columns, or -1."""
    for i in range(len(rows)):
        for span in range(len(spans)):
            for j in range(spans[span, 0], spans[span, 1]):
                if not abs(rows[i, j]) < np.inf:
                    return i * rows.shape[1] + j
    return -1


@kernel
def _each_has_a_choice(masks: np.ndarray, row: int, choices: np.ndarray) -> bool:
    stop = 0
    for component in range(len(choices)):
        start, stop, allowed = stop, stop + choices[component], False
        for k in range(start, stop):
            allowed |= masks[row, k]
        if not allowed:
            return False
    return True
