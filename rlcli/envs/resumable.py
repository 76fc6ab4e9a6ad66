"""The training copies of an environment, which can be saved and restored in the middle of their episodes."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from rlcli.envs.check import checked_step
from rlcli.envs.seeding import GlobalGenerators, global_generators
from rlcli.envs.snapshots import Snapshots
from rlcli.envs.source import Restored, Source
from rlcli.envs.stepping import Copy, Environments
from rlcli.state import State, copied

_PROBE_STEPS = 20


class ResumableEnvironments(Environments, Source):
    """An episode is replayed from its seed and actions. Then what outlives a reset is put back."""

    _snapshots: list[Any] | None = None

    def reset(self) -> None:
        super().reset()
        large: dict[int, str] = {}
        self._snapshots = [self._snapshots_of(copy.env, large) for copy in self.copies]

    def _snapshots_of(self, env: Any, large: dict[int, str]) -> Any:
        return Snapshots(env, large)

    def state(self) -> State:
        assert self._snapshots
        return {
            "seeds": self.seeds.bit_generator.state,
            "generators": GlobalGenerators().state(),
            "info_totals": self.info_totals,
            "observations": self.observations.copy(),
            "masks": self.masks.copy(),
            "episodes": [
                {
                    "seed": copy.seed,
                    "length": copy.length,
                    "score": copy.score,
                    "actions": np.array(copy.actions, np.float32),
                    "snapshot": snapshots.take(),
                }
                for copy, snapshots in zip(self.copies, self._snapshots, strict=True)
            ],
        }

    def restore(self, state: State) -> Restored:
        if self._snapshots is None:
            self.reset()
        state, lost, doubts = copied(state), [], []
        self.seeds.bit_generator.state = state["seeds"]
        self.info_totals |= {
            key: total for key, total in state["info_totals"].items() if key in self.info_totals
        }
        for copy, episode in zip(self.copies, state["episodes"], strict=True):
            seen = state["observations"][copy.index]
            same = self._replay(copy, episode) and self.observations[copy.index].tobytes() == seen.tobytes()
            doubt = None
            if episode["snapshot"]:
                doubt, simulated = self._put_back(copy, episode)
                if not (same or doubt or simulated):
                    self.observations[copy.index], self.masks[copy.index] = seen, state["masks"][copy.index]
                    same = self._is_self_contained(copy, episode)
            if same:
                copy.length, copy.score = episode["length"], episode["score"]
                copy.actions = array("f", episode["actions"].tobytes())
                doubts.append(doubt)
            else:
                lost.append(copy.index)
        if state["generators"]:
            GlobalGenerators().restore(state["generators"])
        self._begin_episodes(lost)
        return Restored(lost, next(filter(None, doubts), None))

    def _put_back(self, copy: Copy, episode: State) -> tuple[str | None, bool]:
        assert self._snapshots
        result: tuple[str | None, bool] = self._snapshots[copy.index].put_back(episode["snapshot"])
        return result

    def _replay(self, copy: Copy, episode: State) -> bool:
        self._begin(copy, episode["seed"])
        actions = episode["actions"].reshape(-1, self.spaces.actions.width)
        taken = 0
        with suppress(Exception):  # an episode that has gone another way may refuse these actions
            for reward in self._follow(copy, actions.tolist()):
                copy.score, taken = copy.score + reward, taken + 1
        return bool(taken == episode["length"] and copy.score == episode["score"])

    def _follow(self, copy: Copy, rows: Any) -> Iterator[float]:
        """Take these actions, for as long as they are allowed and the episode goes on."""
        for row in rows:
            if self.masks.size and not self.spaces.actions.allows(self.masks[copy.index], row):
                return
            observation, reward, terminated, truncated, info = checked_step(copy.env.step(self._decode(row)))
            copy.write(observation)
            if terminated or truncated:
                return
            if self.masks.size:
                self._read_mask(copy.index, info, False)
            yield reward

    def _is_self_contained(self, copy: Copy, episode: State) -> bool:
        """Whether the snapshot decides what follows, as it does not if a file or the clock has a say."""
        at = slice(copy.index, copy.index + 1)
        seen, mask, futures = self.observations[at].copy(), self.masks[at].copy(), set()
        for _ in range(2):
            rng = np.random.default_rng(0)
            rows = (self.spaces.actions.random(self.masks[at], rng)[0].tolist() for _ in range(_PROBE_STEPS))
            with global_generators(0):
                future = [(reward, self.observations[at].tobytes()) for reward in self._follow(copy, rows)]
                last = self.observations[at].tobytes()
                copy.write(copy.env.reset(seed=0)[0])
            futures.add(repr([future, last, self.observations[at].tobytes()]))
            self.observations[at], self.masks[at] = seen, mask
            if self._put_back(copy, episode)[0]:
                return False
        return len(futures) == 1
