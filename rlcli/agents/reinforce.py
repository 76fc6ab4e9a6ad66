"""REINFORCE (Williams, 1992): follow the policy gradient estimated from N whole episodes.

    grad J = (1/N) sum_n sum_t (R - b) grad log p(a_t | s_t)

R is the credit given to a step, and b a baseline. Nothing bootstraps, not even at a time limit.
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent, PolicyGradientSettings
from rlcli.config.base import Count, Schedule, setting
from rlcli.errors import InputError
from rlcli.experience.rollout import explained_variance
from rlcli.experience.whole_episodes import Steps, WholeEpisodes


def credit_and_baseline(
    steps: Steps, values: np.ndarray, credit: str, baseline: str
) -> tuple[np.ndarray, np.ndarray | float]:
    """R and b for each step."""
    r = steps.episode_return if credit == "trajectory" else steps.to_go
    if baseline == "mean":  # an episode's return counts once, however many steps it has
        return r, (r[steps.is_last] if credit == "trajectory" else r).mean()
    return r, values[:, 0] if baseline == "value" else 0.0


class ReinforceSettings(PolicyGradientSettings):
    lr: Schedule = lr_setting(3e-3, 1e-4)
    episodes: Count = setting(2, "Whole episodes in each update: N.")
    credit: Literal["trajectory", "reward-to-go", "discounted"] = setting(
        "discounted", "R: the episode's return, the reward from the step on, or that discounted by gamma."
    )
    baseline: Literal["none", "mean", "value"] = setting(
        "value", "b: nothing, the batch's mean R, or a learned V(s)."
    )

    def first_update(self, num_envs: int) -> tuple[int, str]:
        return self.episodes, "agent.episodes"


class Reinforce(PolicyGradientAgent):
    """The Monte Carlo policy gradient, for any action space."""

    Settings = ReinforceSettings
    settings: ReinforceSettings
    rollout: WholeEpisodes
    warm_up_updates = 20

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        if (settings.credit, settings.baseline, settings.episodes) == ("trajectory", "mean", 1):
            raise InputError(
                "One episode's return less its own mean is always 0. Set agent.episodes to 2 or more."
            )
        gamma = settings.gamma if settings.credit == "discounted" else 1.0
        super().__init__(settings, context, "v" if settings.baseline == "value" else None, gamma)
        self.rollout = WholeEpisodes(
            self.inputs, context.spaces.actions, context.num_envs, settings.episodes, gamma, self._state_width
        )

    def learn(self) -> None:
        settings, steps = self.settings, self.rollout.steps(self.scale)
        outputs, values = self.forward(steps.inputs)
        likelihood = self.policy.likelihood(outputs, steps.masks, steps.actions)
        credit, baseline = credit_and_baseline(steps, values, settings.credit, settings.baseline)
        self.descend(credit - baseline, likelihood, self.rollout.finished, values - credit[:, None])
        if settings.baseline == "value":
            self.metrics["explained_variance"] = explained_variance(values[:, 0], credit)
