"""REINFORCE (Williams, 1992): follow the policy gradient estimated from N whole episodes.

    grad J = (1/N) sum_n sum_t (R - b) grad log p(a_t | s_t)

R is the credit given to a step, and b a baseline. Nothing bootstraps, not even at a time limit.
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent, PolicyGradientSettings
from rlcli.compiling import kernel
from rlcli.config.base import Count, Schedule, setting
from rlcli.errors import InputError
from rlcli.experience.rollout import explained_variance
from rlcli.spaces import Transition


class ReinforceSettings(PolicyGradientSettings):
    lr: Schedule = lr_setting(3e-3, 1e-4)
    episodes: Count = setting(2, "Whole episodes in each update: N.")
    credit: Literal["trajectory", "reward-to-go", "discounted"] = setting(
        "discounted", "R: the episode's return, the reward from the step on, or that discounted by gamma."
    )
    baseline: Literal["none", "mean", "value"] = setting(
        "value", "b: nothing, the batch's mean R, or a learned V(s)."
    )


@kernel
def assign_credit(
    rewards: np.ndarray, ended: np.ndarray, gamma: float, whole: bool, credit: np.ndarray
) -> None:
    """Each step's discounted reward to go or, if `whole`, the return of the episode that it is in."""
    steps, copies = credit.shape
    for i in range(copies):
        to_go = 0.0
        for t in range(steps - 1, -1, -1):
            credit[t, i] = to_go = rewards[t, i] + (0.0 if ended[t, i] else gamma * to_go)
        for t in range(1, steps if whole else 0):
            if not ended[t - 1, i]:
                credit[t, i] = credit[t - 1, i]


class Reinforce(PolicyGradientAgent):
    """The Monte Carlo policy gradient, for any action space."""

    Settings = ReinforceSettings
    settings: ReinforceSettings

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        if (settings.credit, settings.baseline, settings.episodes) == ("trajectory", "mean", 1):
            raise InputError(
                "One episode's return less its own mean is always 0. Set agent.episodes to 2 or more."
            )
        self._gamma = settings.gamma if settings.credit == "discounted" else 1.0
        super().__init__(settings, context, "v" if settings.baseline == "value" else None, 64, self._gamma)
        self.finished = 0  # whole episodes that wait in the rollout
        self.used = np.zeros(context.num_envs, np.int64)  # each copy's oldest steps, already learned from
        self.learning_parts += ("finished", "used")

    def observe(self, step: Transition) -> None:
        self.rollout.add(step, self.scale.observe(step))
        self.finished += len(step.ended)
        if self.finished >= self.settings.episodes:
            self.learn()

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.finished += len(self.rollout.truncate(copies, observations))

    def learn(self) -> None:
        settings, rollout = self.settings, self.rollout
        ended = (rollout.terminated | rollout.truncated)[: rollout.length]
        credit = np.empty(ended.shape)
        assign_credit(rollout.rewards, ended, self._gamma, settings.credit == "trajectory", credit)

        # Episodes still running in other copies stay for a later update.
        time = np.arange(rollout.length)[:, None]
        whole_until = ((time + 1) * ended).max(axis=0)
        rows = np.flatnonzero((self.used <= time) & (time < whole_until))
        returns = (credit.ravel()[rows] / self.scale.unit).astype(np.float32)

        outputs, values = self.forward(rollout.flat(rollout.inputs)[rows])
        likelihood = self.policy.likelihood(
            outputs, rollout.flat(rollout.masks)[rows], rollout.flat(rollout.actions)[rows]
        )
        baseline: np.ndarray | float = 0.0
        if settings.baseline == "value":
            baseline = values[:, 0]
            self.metrics["explained_variance"] = explained_variance(baseline, returns)
        elif settings.baseline == "mean":  # of whole returns it counts each episode once, not each step
            baseline = (returns[ended.ravel()[rows]] if settings.credit == "trajectory" else returns).mean()
        self.descend(returns - baseline, likelihood, self.finished, values - returns[:, None])

        rollout.drop(spent := int(whole_until.min()))
        self.used[:], self.finished = whole_until - spent, 0
