"""What the agents that learn from a replay memory share: when their bursts of updates fall due."""

from typing import Any

from rlcli.agents.shared.neural import NeuralSettings
from rlcli.config.base import MAX_COUNT, Count, setting


def batch_setting(default: int) -> Any:
    return setting(default, "Transitions in each gradient step.")


def starts_setting(default: int) -> Any:
    return setting(default, "Environment steps before the first update.", ge=0, le=MAX_COUNT)


def train_every_setting(default: int) -> Any:
    return setting(default, "Environment steps between bursts of updates.")


def n_step_setting(default: int) -> Any:
    return setting(default, "Rewards summed before bootstrapping.", ge=1, le=100_000)


class ReplaySettings(NeuralSettings):
    batch_size: Count = batch_setting(64)
    buffer_size: Count = setting(100_000, "Transitions that the replay memory holds.")
    learning_starts: int = starts_setting(1000)
    train_every: Count = train_every_setting(2)
    updates: Count = setting(1, "Gradient steps in a burst.")
    n_step: int = n_step_setting(1)

    def rows_per_update(self, num_envs: int) -> int:
        return self.batch_size

    def wait(self, num_envs: int) -> int:
        """The steps before any burst. Each copy must have a whole n-step transition."""
        return max(self.learning_starts, self.n_step * num_envs - 1)

    def first_update(self, num_envs: int) -> tuple[int, str]:
        first_burst = (self.wait(num_envs) // self.train_every + 1) * self.train_every
        if self.train_every > self.wait(num_envs):
            return first_burst, "agent.train_every"
        if self.learning_starts == self.wait(num_envs):
            return first_burst, "agent.learning_starts"
        return first_burst, "agent.n_step or env.num_envs"
