"""The one training loop: act, step, let the agent learn; and log, evaluate and save by step count."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np

from rlcli.errors import InputError, NotFinite
from rlcli.evaluation.playing import play
from rlcli.evaluation.policy import reading
from rlcli.state import State, Stateful, arrays_in
from rlcli.store import checkpoints
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.metrics import MetricsLog, Row
from rlcli.store.retention import CheckpointKeeper, step_file
from rlcli.training.run import Run
from rlcli.training.watcher import StopRequest, Watcher

Callback = Callable[[Row], bool | None]

_RECENT_EPISODES = 100
_SLICE_SECONDS = 0.1  # between looks at the clock
_SAVING_SHARE = 0.02  # of the run's time, at most, for checkpoints taken by the clock


class _Interrupted(Exception):
    """Abandons an evaluation, which the resumed run then does again."""


class Progress(Stateful):
    """The loop's own state."""

    saved = ("served", "seconds", "recent", "since_row", "scores")

    def __init__(self) -> None:
        self.served = 0  # the last step whose row and evaluation are done
        self.seconds = 0.0
        self.recent: list[tuple[float, int]] = []  # the last episodes' returns and lengths
        self.since_row = [0.0, 0]  # the sum and count of the returns since the last row
        self.scores: State | None = None  # the last evaluation, with its step


class Loop:
    def __init__(self, run: Run, watcher: Watcher, callback: Callback | None) -> None:
        self.run, self.agent, self.config = run, run.agent, run.config
        self.watcher, self.callback = watcher, callback
        self.envs = run.open_environments()
        self.progress = Progress()
        self.best: State | None = None  # the evaluation in the best checkpoint
        self._fresh, self._said_capped = True, False
        self._began = time.perf_counter()

    def state(self) -> State:
        loop = {
            "envs": self.envs.state(),
            "progress": self.progress.state(),
            "generators": self.run.generators.state(),
        }
        return self.run.policy_state() | self.agent.state() | loop

    def restore(self, stored: Checkpoint, best: Path) -> None:
        state, self._fresh = stored.state, False
        lost = self.envs.restore(state["envs"])
        with reading(stored.path):
            self.agent.restore(state)
            self.progress.restore(state["progress"])
            self.run.generators.restore(state["generators"] or self.run.generators.state())
        if lost:
            self.agent.abandon_episodes(lost, np.asarray(state["envs"]["observations"]))
            self.watcher.warn(
                f"{len(lost)} of {self.config.env.num_envs} environments could not be replayed from their "
                "seed and actions, so each starts a new episode. The run is no longer exact."
            )
        with suppress(InputError):  # absent or damaged: the next evaluation replaces it
            self.best = checkpoints.load(best).header.get("evaluation")

    def train(
        self, keeper: CheckpointKeeper, log: MetricsLog, stop: StopRequest, on_save: Callable[[], None]
    ) -> bool:
        """Train to the last step, and return True; or until asked to stop, and return False."""
        self.keeper, self.folder = keeper, keeper.folder
        self._log, self._stop, self._on_save = log, stop, on_save
        config, agent = self.config, self.agent
        self._began = time.perf_counter() - self.progress.seconds
        self._save_at = self.seconds() + config.checkpoint.seconds
        parts = (config.log, config.eval, config.checkpoint)
        intervals = [part.every for part in parts if isinstance(part.every, int)]
        if self._fresh:
            self.envs.reset()
        pace = 1
        with suppress(_Interrupted):
            self._serve()
            while agent.steps < config.steps and not stop.wanted:
                steps, began = agent.steps, time.perf_counter()
                self._advance(min(config.steps, steps + pace, *((steps // n + 1) * n for n in intervals)))
                rate = (agent.steps - steps) / max(time.perf_counter() - began, 1e-9)
                pace = max(1, min(4 * pace, int(rate * _SLICE_SECONDS)))
                self.watcher.advanced(agent.steps)
                self._serve()
            if self.progress.served >= config.steps:
                self._finish()
                return True
        self._save(step_file(self.folder.checkpoints, agent.steps))
        return False

    def _advance(self, until: int) -> None:
        agent, envs, stop, copies = self.agent, self.envs, self._stop, self.config.env.num_envs
        act, step, observe = agent.act, envs.step, agent.observe
        while agent.steps < until and not stop.wanted:
            actions = act(envs.observations, envs.masks)
            agent.steps += copies
            transition = step(actions)
            observe(transition)
            if transition.ended:
                envs.reset_ended()

    def seconds(self) -> float:
        self.progress.seconds = time.perf_counter() - self._began
        return self.progress.seconds

    def _serve(self) -> None:
        """Do what has fallen due since the last step that was served."""
        config, progress, steps = self.config, self.progress, self.agent.steps
        for score, _ in self.envs.finished:
            progress.since_row[0] += score
            progress.since_row[1] += 1
        progress.recent = (progress.recent + self.envs.finished)[-_RECENT_EPISODES:]
        self.envs.finished.clear()

        def due(every: object, served: int = progress.served) -> bool:
            return isinstance(every, int) and steps // every > served // every

        last = progress.served < config.steps <= steps
        if not all(map(math.isfinite, self.agent.metrics.values())):  # the first sign of divergence
            self._finite_policy()
        evaluated = self._evaluate() if last or due(config.eval.every) else {}
        if evaluated or due(config.log.every):
            row = self._log.append(self._row() | evaluated)
            self.watcher.logged(row)
            self._stop.wanted |= bool(self.callback and self.callback(row))
        progress.served = steps
        if due(config.checkpoint.every) or self.seconds() >= self._save_at:
            path = step_file(self.folder.checkpoints, steps)
            self._save_policy(path) if last else self._save(path)

    def _row(self) -> Row:
        progress, agent, seconds = self.progress, self.agent, self.seconds()
        row: Row = {"step": agent.steps, "time/time_elapsed": seconds, "time/fps": agent.steps / seconds}
        if progress.recent:
            returns, lengths = zip(*progress.recent, strict=True)
            row["rollout/ep_rew_mean"], row["rollout/ep_len_mean"] = fmean(returns), fmean(lengths)
        totals = {"rollout/return": progress.since_row}
        totals |= {f"info/{key}": total for key, total in self.envs.info_totals.items()}
        for tag, total in totals.items():
            if total[1]:
                row[tag] = total[0] / total[1]
            total[:] = 0.0, 0
        row["train/n_updates"] = agent.updates
        return row | {
            name if "/" in name else f"train/{name}": float(value) for name, value in agent.metrics.items()
        }

    def _evaluate(self) -> Row:
        def heed_signals(_episode: int) -> None:
            if self._stop.signal:
                raise _Interrupted

        run, config, episodes = self.run, self.config, self.config.eval.episodes
        self._finite_policy()
        generators = run.generators.state()  # a user's agent may draw from torch's while it chooses
        try:
            scores = play(self.agent, run.eval_env, episodes, config.seed, run.eval_cap, on_step=heed_signals)
        except NotFinite as error:
            raise NotFinite(f"in an evaluation, {error}") from None
        finally:
            run.generators.restore(generators)
        if scores.capped and not self._said_capped:
            self._said_capped = True
            self.watcher.notice(
                f"With no time limit, evaluation episodes stop at {run.eval_cap:,} steps (eval.max_steps)."
            )
        self.progress.scores = latest = asdict(scores) | {
            "mean_return": scores.mean_return,
            "step": self.agent.steps,
            "seed": config.seed,
        }
        if self.best is None or _merit(latest) >= _merit(self.best):
            self._save_policy(self.folder.best_checkpoint)
            self.best = latest
        row = {"eval/mean_reward": scores.mean_return, "eval/mean_ep_length": fmean(scores.lengths)}
        return row if scores.value_error is None else row | {"eval/value_error": scores.value_error}

    def _finish(self) -> None:
        if not self._current_scores():  # `steps` was lowered to where the run stood
            self._evaluate()
        self._save(self.folder.final_checkpoint)

    def _current_scores(self) -> State | None:
        scores = self.progress.scores
        return scores if scores and scores["step"] == self.agent.steps else None

    def _finite_policy(self) -> State:
        state = self.run.policy_state()
        if not all(np.isfinite(array).all() for array in arrays_in(state)):
            advice = ". Lower agent.lr" if hasattr(self.config.agent, "lr") else ""
            raise NotFinite(f"a weight became NaN or infinite{advice}")
        return state

    def _save_policy(self, path: Path) -> None:
        header = self.run.header() | {"evaluation": self._current_scores()}
        self.keeper.save_policy(path, header, self._finite_policy(), self.config.checkpoint.keep)

    def _save(self, policy_path: Path) -> None:
        began = self.seconds()
        self._save_policy(policy_path)
        self._log.sync()
        self.keeper.save_resume_state(self.agent.steps, self.run.header(), self.state())
        self._on_save()
        took = self.seconds() - began
        self._save_at = began + took + max(self.config.checkpoint.seconds, took / _SAVING_SHARE)


def _merit(evaluation: State) -> float:
    """What makes a checkpoint the best: its return or, for a prediction, its accuracy."""
    error = evaluation["value_error"]
    return float(evaluation["mean_return"] if error is None else -error)
