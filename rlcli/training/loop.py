"""The one training loop: act, step, let the agent learn; and log, evaluate and save by step count."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rlcli.envs.source import Restored
from rlcli.errors import InputError, NotFinite
from rlcli.evaluation.playing import AgentActor
from rlcli.evaluation.policy import reading
from rlcli.state import State, arrays_in
from rlcli.store import checkpoints
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.metrics import MetricsLog, Row
from rlcli.store.retention import CheckpointKeeper, step_file
from rlcli.training.diagnosis import Diagnosis, diagnose
from rlcli.training.evaluator import Evaluator
from rlcli.training.progress import Progress
from rlcli.training.run import Run
from rlcli.training.stopping import Stopping
from rlcli.training.watcher import StopRequest, Watcher

Callback = Callable[[Row], bool | None]

_SLICE_SECONDS = 0.1  # between looks at the clock
_SAVING_SHARE = 0.02  # of the run's time, at most, for checkpoints taken by the clock
_LEAST_TO_CONFIRM = 20  # episodes


class _Interrupted(Exception):
    """Abandons an evaluation, which the resumed run then does again."""


class Loop:
    def __init__(self, run: Run, watcher: Watcher, callback: Callback | None) -> None:
        self.run, self.agent, self.config, self.envs = run, run.agent, run.config, run.envs
        self.watcher, self.callback = watcher, callback
        run.open_environments()
        self.progress, self.stopping = Progress(), Stopping(run.config, run.sample_cut)
        self.progress.owes_evaluation = bool(run.start)  # so that `best` is never worse than the start
        self.evaluator = Evaluator(run, self.progress, self._heed_signals)
        self.best: State | None = None  # the evaluation in the best checkpoint
        self.diagnosis = Diagnosis()
        self._fresh, self._said_capped = True, False

    def state(self) -> State:
        parts: dict[str, Any] = {"envs": self.envs, "progress": self.progress, "stopping": self.stopping}
        loop = {name: part.state() for name, part in (parts | {"generators": self.run.generators}).items()}
        return self.run.policy_state() | self.agent.state() | loop

    def restore(self, stored: Checkpoint, best: Path) -> None:
        state, run, self._fresh = stored.state, self.run, False
        restored = self.envs.restore(state["envs"])
        with reading(stored.path):
            self.agent.restore(state)
            self.progress.restore(state["progress"])
            self.stopping.restore(state["stopping"])
            run.generators.restore(state["generators"] or run.generators.state())
        same_task = run.has_task_of(stored.header)
        self.stopping.carry_on(afresh=run.differs_from(stored.header, "steps", "stop"))
        if not same_task:
            self.stopping.best = None
        if not same_task or run.differs_from(stored.header, "eval"):
            self.progress.scores = None
        self._abandon(restored, state["envs"])
        if restored.lost:
            self.watcher.warn(
                f"{len(restored.lost)} of {self.config.env.num_envs} environments could not be replayed from "
                "their seed and actions, so each starts a new episode. The run is no longer exact."
            )
        elif restored.doubt and same_task:
            self.watcher.warn(
                f"The run may not go on exactly as an unbroken one would: "
                f"in the environment, {restored.doubt}."
            )
        with suppress(InputError):  # absent or damaged: the next evaluation replaces it
            header = checkpoints.load(best).header
            self.best = header.get("evaluation") if run.has_task_of(header) else None

    def _abandon(self, restored: Restored, envs: State) -> None:
        if restored.lost:
            self.agent.abandon_episodes(restored.lost, np.asarray(envs["observations"]))

    def train(
        self, keeper: CheckpointKeeper, log: MetricsLog, stop: StopRequest, on_save: Callable[[], None]
    ) -> bool:
        """Train to the end, and return True; or until asked to stop, and return False."""
        self.keeper, self.folder = keeper, keeper.folder
        self._log, self._stop, self._on_save = log, stop, on_save
        config, agent = self.config, self.agent
        self._began = self.run.clock() - self.progress.seconds
        self._save_at = self.seconds() + config.checkpoint.seconds
        if self._fresh:
            self.envs.source.reset()
        slice_steps = 1
        with suppress(_Interrupted):
            self._serve()
            while not (self.stopping.reason or stop.wanted):
                steps, began = agent.steps, time.perf_counter()
                intervals = filter(None, (config.log_every, config.eval_every, config.checkpoint.every))
                self._advance(
                    min(
                        self.stopping.next_step(steps),
                        steps + slice_steps,
                        *((steps // n + 1) * n for n in intervals),
                    )
                )
                rate = (agent.steps - steps) / max(time.perf_counter() - began, 1e-9)
                slice_steps = max(1, min(4 * slice_steps, int(rate * _SLICE_SECONDS)))
                self.watcher.advanced(agent.steps)
                self._serve()
            if self.stopping.reason:
                self._finish()
                return True
        self._save(step_file(self.folder.checkpoints, agent.steps))
        return False

    def _advance(self, until: int) -> None:
        if lent := self.envs.lent:
            self._abandon(self.envs.take_back(), lent)
        agent, source, stop, copies = self.agent, self.envs.source, self._stop, self.config.env.num_envs
        act, step, observe = agent.act, source.step, agent.observe
        while agent.steps < until and not stop.wanted:
            actions = act(source.observations, source.masks)
            agent.steps += copies
            transition = step(actions)
            observe(transition)
            if transition.ended:
                source.reset_ended()
                if self.progress.owes_evaluation:
                    break

    def seconds(self) -> float:
        self.progress.seconds = self.run.clock() - self._began
        return self.progress.seconds

    def _serve(self) -> None:
        """Do what has fallen due since the last step that was served."""
        config, progress, stopping, steps = self.config, self.progress, self.stopping, self.agent.steps
        progress.take_episodes(self.envs.source)
        logs, evaluates, saves = (
            every is not None and steps // every > progress.served // every
            for every in (config.log_every, config.eval_every, config.checkpoint.every)
        )
        if not all(map(math.isfinite, self.agent.metrics.values())):  # the first sign of divergence
            self._finite_policy()
        spent = self.seconds() + self.run.assembly_seconds
        stopping.keep_pace(steps, spent, self.evaluator.reserve() if stopping.budget else 0)
        if stopping.budget and spent < stopping.budget:
            self.evaluator.deadline = time.perf_counter() + stopping.budget - spent
        progress.owes_evaluation |= evaluates
        is_last = stopping.reason and progress.served < steps
        evaluated = (
            self._evaluate() if is_last or (progress.owes_evaluation and self.envs.can_evaluate()) else {}
        )
        if evaluated or logs:
            self.seconds()
            row = self._log.append(progress.row(self.agent, self.envs.source) | evaluated)
            self.watcher.logged(row)
            self._stop.wanted |= bool(self.callback and self.callback(row))
        progress.served = steps
        stands_alone = self.run.start and not steps  # from now on it needs no starting policy
        if saves or stands_alone or self.seconds() >= self._save_at:
            path = step_file(self.folder.checkpoints, steps)
            self._save_policy(path) if stopping.reason else self._save(path)

    def _heed_signals(self, _episode: int) -> None:
        if self._stop.signal:
            raise _Interrupted

    def _evaluate(self) -> Row:
        self._finite_policy()
        latest = self.evaluator.evaluate()

        def confirmed_return() -> float:
            actor = AgentActor(self.agent, latest["actions"] == "sampled")
            episodes = max(_LEAST_TO_CONFIRM, self.config.eval.episodes)
            return self.evaluator.play(actor, episodes, f"confirmation {latest['step']}").mean_return

        self.stopping.hear(_merit(latest), confirmed_return)
        self.progress.scores, self.progress.owes_evaluation = latest, False
        if latest["capped"] and not self._said_capped:
            self._said_capped = True
            self.watcher.notice(
                f"With no time limit, evaluation episodes stop at {latest['cap']:,} steps (eval.max_steps)."
            )
        if self.best is None or _merit(latest) >= _merit(self.best):
            self._save_policy(self.folder.best_checkpoint)
            self.best = latest
        row = {"eval/mean_reward": latest["mean_return"], "eval/mean_ep_length": fmean(latest["lengths"])}
        return row if latest["value_error"] is None else row | {"eval/value_error": latest["value_error"]}

    def _finish(self) -> None:
        if not self._current_scores():  # the run was ended where it stood, or is to be scored anew
            self._evaluate()
        assert self.progress.scores and self.best
        self._save(self.folder.final_checkpoint)
        self.diagnosis = diagnose(self.evaluator, self.progress.scores, self.best, self.folder.metrics())
        self.seconds()

    def _current_scores(self) -> State | None:
        scores = self.progress.scores
        return scores if scores and scores["step"] == self.agent.steps else None

    def _finite_policy(self) -> State:
        state = self.run.policy_state()
        if not all(np.isfinite(array).all() for array in arrays_in(state)):
            advice = ". Lower agent.lr" if hasattr(self.config.agent, "lr") else ""
            raise NotFinite(f"a weight became NaN or infinite{advice}")
        return state

    def _header(self) -> State:
        """With how the policy acts, and where an episode of it stops."""
        configured = "sampled" if self.config.eval.actions == "sampled" else "greedy"
        actions = self.progress.scores["actions"] if self.progress.scores else configured
        return self.run.header() | {"actions": actions, "longest_episode": self.progress.longest}

    def _save_policy(self, path: Path) -> None:
        header = self._header() | {"evaluation": self._current_scores()}
        self.keeper.save_policy(path, header, self._finite_policy(), self.config.checkpoint.keep)

    def _save(self, policy_path: Path) -> None:
        began = self.seconds()
        self.run.forget_outputs()
        self._save_policy(policy_path)
        self._log.sync()
        self.keeper.save_resume_state(self.agent.steps, self._header(), self.state())
        self._on_save()
        took = self.seconds() - began
        self._save_at = began + took + max(self.config.checkpoint.seconds, took / _SAVING_SHARE)


def _merit(evaluation: State) -> float:
    """What makes a checkpoint the best: its return or, for a prediction, its accuracy."""
    error = evaluation["value_error"]
    return float(evaluation["mean_return"] if error is None else -error)
