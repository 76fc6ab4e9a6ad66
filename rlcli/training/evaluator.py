"""Scoring an agent in the middle of its run, in a way that leaves its training as it was."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict
from statistics import fmean

from rlcli.analysis.statistics import t_interval
from rlcli.errors import NotFinite
from rlcli.evaluation.playing import Actor, AgentActor, Scores, episode_cap, play
from rlcli.state import State
from rlcli.training.progress import Progress
from rlcli.training.run import Run

_LEAST_TO_CHOOSE = 10  # episodes of each way of acting


class Evaluator:
    def __init__(self, run: Run, progress: Progress, on_step: Callable[[int], None]) -> None:
        self.run, self._progress, self._on_step = run, progress, on_step
        self.deadline = math.inf  # of a time budget
        self._step_seconds: float | None = None

    @property
    def is_late(self) -> bool:
        return time.perf_counter() > self.deadline

    def cap(self, like_training: bool = False) -> int | None:
        if (self.run.envs.like_training if like_training else self.run.envs.scoring).has_time_limit:
            return None
        return episode_cap(self.run.config.eval.max_steps, self._progress.longest)

    def reserve(self) -> float:
        """About the seconds that the final scores will take: the policy's and a random one's."""
        progress, envs = self._progress, self.run.envs
        lengths = progress.scores["lengths"] if progress.scores else [length for _, length in progress.recent]
        step_seconds = self._step_seconds or progress.seconds / max(1, self.run.agent.steps)
        plays = 6 if envs.validates else 2
        return plays * self.run.config.eval.episodes * fmean(lengths or [0]) * step_seconds

    def play(
        self,
        actor: Actor,
        episodes: int,
        purpose: str = "evaluation",
        like_training: bool = False,
        cap: int | None = None,
        whole: bool = False,
    ) -> Scores:
        """Unless it must be `whole`, it begins no further episode once a time budget is spent."""
        deadline = math.inf if whole else self.deadline
        run, cap = self.run, cap or self.cap(like_training)
        generators = run.generators.state()  # a user's agent may draw from torch's while it chooses
        try:
            env = run.envs.to_play(like_training)
            began = run.clock()
            scores = play(actor, env, episodes, run.config.seed, cap, self._on_step, purpose, deadline)
            self._step_seconds = (run.clock() - began) / sum(scores.lengths)
            return scores
        except NotFinite as error:
            raise NotFinite(f"in an evaluation, {error}") from None
        finally:
            run.generators.restore(generators)

    def evaluate(self) -> State:
        """The policy's score, and how it acted to get it."""
        run, settings = self.run, self.run.config.eval
        sampled = settings.actions == "sampled"
        scores = self.play(AgentActor(run.agent, sampled), settings.episodes)
        may_choose = settings.actions == "auto" and not run.config.agent.prediction
        if may_choose and self._may_gain(scores) and (sampled := self._sampling_is_better()):
            scores = self.play(AgentActor(run.agent, sampled), settings.episodes)
        how = {"actions": "sampled" if sampled else "greedy", "cap": self.cap(), "seed": run.config.seed}
        return asdict(scores) | how | {"mean_return": scores.mean_return, "step": run.agent.steps}

    def _may_gain(self, greedy: Scores) -> bool:
        """Training samples its actions, so while it earns no more there is nothing to try."""
        if self.run.threshold is not None and greedy.mean_return >= self.run.threshold:
            return False
        if self.run.envs.validates:
            return not self.is_late
        returns = [score for score, _ in self._progress.recent]
        return bool(returns) and max(fmean(returns), fmean(returns[-10:])) > greedy.mean_return

    def _sampling_is_better(self) -> bool:
        """On episodes of its own, so that the choice does not flatter the score."""
        episodes = self.run.config.eval.episodes
        if (
            episodes < _LEAST_TO_CHOOSE and fmean(self._gains(episodes, "glance")) <= 0
        ):  # as brief as asked for
            return False
        gains = self._gains(max(_LEAST_TO_CHOOSE, episodes), "choice")
        interval = t_interval(gains) if fmean(gains) > 0 else None
        return interval is not None and interval[0] > 0

    def _gains(self, episodes: int, purpose: str) -> list[float]:
        greedy, sampled = (self.play(AgentActor(self.run.agent, s), episodes, purpose) for s in (False, True))
        return [s - g for g, s in zip(greedy.returns, sampled.returns, strict=False)]
