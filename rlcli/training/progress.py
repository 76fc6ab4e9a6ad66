"""What a run has earned so far, and its rows of metrics."""

from statistics import fmean

from rlcli.agents.base import Agent
from rlcli.envs.source import Source
from rlcli.state import State, Stateful
from rlcli.store.metrics import Row

_RECENT_EPISODES = 100


class Progress(Stateful):
    saved = ("served", "seconds", "recent", "longest", "since_row", "scores", "owes_evaluation")

    def __init__(self) -> None:
        self.served = 0  # the last step whose row and evaluation are done
        self.seconds = 0.0
        self.recent: list[tuple[float, int]] = []  # the last episodes' returns and lengths
        self.longest = 0  # of the episodes that have ended
        self.since_row = [0.0, 0]  # the sum and count of the returns since the last row
        self.scores: State | None = None  # the last evaluation, with its step
        self.owes_evaluation = False  # one is due, and waits for the episode to end

    def take_episodes(self, source: Source) -> None:
        for score, length in source.finished:
            self.since_row[0] += score
            self.since_row[1] += 1
            self.longest = max(self.longest, length)
        self.recent = (self.recent + source.finished)[-_RECENT_EPISODES:]
        source.finished.clear()

    def row(self, agent: Agent, source: Source) -> Row:
        """The means since the last row start again."""
        row: Row = {
            "step": agent.steps,
            "time/time_elapsed": self.seconds,
            "time/fps": agent.steps / (self.seconds or 1),
        }
        if self.recent:
            returns, lengths = zip(*self.recent, strict=True)
            row["rollout/ep_rew_mean"], row["rollout/ep_len_mean"] = fmean(returns), fmean(lengths)
        totals = {"rollout/return": self.since_row}
        totals |= {f"info/{key}": total for key, total in source.info_totals.items()}
        for tag, total in totals.items():
            if total[1]:
                row[tag] = total[0] / total[1]
            total[:] = 0.0, 0
        row["train/n_updates"] = agent.updates
        return row | {
            name if "/" in name else f"train/{name}": float(value) for name, value in agent.metrics.items()
        }
