"""A search: trials side by side, each one's seeds in turn, and then the winner again on fresh seeds."""

import json
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from rlcli.agents.registry import schema_for
from rlcli.analysis.runs import TRAIN_RETURN
from rlcli.config import reader, secrets
from rlcli.config.schema import Prediction
from rlcli.config.sources import Draft, Overrides, Source, draft_from
from rlcli.config.validation import validate
from rlcli.errors import InputError, NeedsTrust
from rlcli.evaluation.policy import PathLike
from rlcli.experiments.execution.dispatcher import Dispatcher, Options, dispatching, require_count
from rlcli.experiments.execution.jobs import Job
from rlcli.experiments.folders import MOST_RUNS, holding, read_marker, write_marker
from rlcli.experiments.groups import Plan, claim, plan, run_stage, stored_configs, whole_or_gone
from rlcli.experiments.results import RunsFailed
from rlcli.experiments.search_space import (
    SpaceSource,
    default_space,
    landmarks,
    read_space,
    split_words,
    without,
)
from rlcli.experiments.study import Study, Trial, import_optuna
from rlcli.experiments.study_result import BEST_CONFIG, UNTUNED, StudyResult
from rlcli.experiments.varied_settings import describe
from rlcli.store import trust as trusting
from rlcli.store.files import write_text
from rlcli.store.folder import FRESH, TRIALS, RunFolder
from rlcli.text import count


class Search:
    def __init__(self, folder: Path, study: Study, options: Options, trusted: bool) -> None:
        """`trusted` is false for a stored study whose caller has not consented to the code that it names."""
        self.folder, self.study, self.options, self.trusted = folder, study, options, trusted
        self._live: dict[Path, tuple[Trial, Plan]] = {}  # by the run that each trial is waiting for

    def plan(self, params: dict[str, Any]) -> Plan:
        draft = self.study.draft(params)
        trusting.require(self.trusted, self.folder, trusting.unfamiliar(draft.values, draft.folder))
        return plan(draft, self.options)

    def run(self, dispatcher: Dispatcher, untuned: Plan) -> StudyResult:
        study = self.study
        self._search(dispatcher, untuned)
        dispatcher.failures.clear()  # a setting that fails is a finding of the search
        jobs = (
            self._rescore(dispatcher, untuned, study.best)
            if study.best and not dispatcher.stop.wanted
            else []
        )
        dispatcher.conclude(result := StudyResult(self.folder, study), len(jobs))
        if not study.best:
            raise RunsFailed(f"Every trial failed. The first: {study.trials[0].error}", result)
        return result

    def _search(self, dispatcher: Dispatcher, untuned: Plan) -> None:
        study = self.study
        begun = [trial for trial in study.trials if trial.state == "running"]
        if not (left := len(begun) + study.budget - len(study.trials)):
            return
        at_once = min(left, dispatcher.room_for(untuned.job(self.folder, study.seed, self.trusted)))
        what = f"Searching {count(left, 'trial')} of {count(study.seeds, 'seed')}, {at_once} at a time"
        dispatcher.watcher.planned(self.folder, f"{what}{dispatcher.pool.place}", left, "trial")
        while True:
            while len(self._live) < at_once and not dispatcher.stop.wanted:
                if not begun and len(study.trials) < study.budget:
                    study.trials.append(study.suggest())
                    write_marker(self.folder, study)
                    begun.append(study.trials[-1])
                if not begun:
                    break
                self._begin(dispatcher, begun.pop(0))
            if not (ended := dispatcher.next_ended()):
                return
            for run in ended:
                self._take_in(dispatcher, run)

    def _begin(self, dispatcher: Dispatcher, trial: Trial) -> None:
        try:
            self._queue_next_seed(dispatcher, trial, self.plan(trial.params))
        except NeedsTrust:
            raise
        except InputError as error:  # values that are each allowed, but not together
            trial.error = str(error)
            self._end(dispatcher, trial, "failed")

    def _queue_next_seed(self, dispatcher: Dispatcher, trial: Trial, made: Plan) -> None:
        seed = made.seeds(1, skipping=len(trial.scores))
        [job] = made.write(self.folder / TRIALS / trial.name, seed, self.trusted)
        self._live[job.folder] = trial, made
        dispatcher.waiting.append(job)

    def _take_in(self, dispatcher: Dispatcher, run: Path) -> None:
        (trial, made), folder = self._live.pop(run), RunFolder(run)
        record = folder.record()
        if record.status != "finished" and dispatcher.stop.wanted and run not in dispatcher.failures:
            return
        if (failure := dispatcher.failures.get(run)) and isinstance(failure.refusal, NeedsTrust):
            raise failure.refusal
        if record.status != "finished" or (score := getattr(record, self.study.metric)) is None:
            trial.error = record.error or (failure and failure.error) or f"it has no {self.study.metric}"
            self._end(dispatcher, trial, "failed")
            return
        trial.scores.append(score)
        learning = [row[TRAIN_RETURN] for row in folder.metrics() if TRAIN_RETURN in row]
        trial.training_returns.append(fmean(learning) if learning else score)
        if len(trial.scores) >= self.study.seeds:
            self._end(dispatcher, trial, "complete")
        elif self.study.should_prune(trial):
            self._end(dispatcher, trial, "pruned")
        else:
            write_marker(self.folder, self.study)
            self._queue_next_seed(dispatcher, trial, made)

    def _end(self, dispatcher: Dispatcher, trial: Trial, state: Any) -> None:
        trial.state = state
        write_marker(self.folder, self.study)
        dispatcher.watcher.trial_ended(trial, self.study.best)

    def _rescore(self, dispatcher: Dispatcher, untuned: Plan, best: Trial) -> list[Job]:
        study, fresh = self.study, self.folder / FRESH
        heading = f"# The winner of {count(len(study.trials), 'trial')}: {best.name}.\n"
        write_text(self.folder / BEST_CONFIG, heading + reader.dump(study.draft(best.params).values))
        seeds = untuned.seeds(study.fresh_seeds, skipping=study.seeds)
        jobs = [
            job
            for name, made in ((UNTUNED, untuned), (best.name, self.plan(best.params)))
            for job in made.write(fresh / name, seeds, self.trusted)
            if RunFolder(job.folder).record().status != "finished"
        ]
        what = f"Scoring {best.name} and the untuned config on {count(len(seeds), 'fresh seed')}"
        run_stage(dispatcher, fresh, what, jobs)
        return jobs


def _require_budget(trials: object, tried: int = 0) -> None:
    require_count("trials", trials)
    if isinstance(trials, int) and not tried <= trials <= MOST_RUNS:
        raise InputError(
            f"trials is {trials:,}: should be the total, from {max(1, tried):,} to {MOST_RUNS:,}."
        )


def run_study(
    config: Source,
    overrides: Overrides,
    space: SpaceSource | None,
    sizes: tuple[int, int, int],
    prune: bool,
    out: PathLike | None,
    options: Options,
) -> StudyResult:
    """`sizes` are the trials, the seeds of each, and the fresh seeds."""
    import_optuna()
    trials, seeds, fresh_seeds = sizes
    _require_budget(trials)
    require_count("seeds", seeds)
    require_count("fresh_seeds", fresh_seeds)
    fixed, searched = (dict(overrides), {}) if isinstance(overrides, Mapping) else split_words(overrides)
    untuned = plan(draft := draft_from(config, fixed), options)
    untuned.seeds(seeds + fresh_seeds)
    agent = untuned.config["agent"]
    predicts = Prediction.of(agent) is not None
    settled = ["agent.name" if key == "agent" else key for key in fixed]
    if space is not None:
        searched = without(read_space(space), [*settled, *searched]) | searched
    elif not searched:
        searched = without(default_space(agent["name"], predicts), settled)
    if all(len(landmarks(dimension)) < 2 for dimension in searched.values()):
        raise InputError("There is nothing to search. Give a range or choices, as in agent.lr=1e-4..1e-2.")
    study = Study(
        config=draft.values, config_folder=str(draft.folder.resolve()), space=searched,
        metric="value_error" if predicts else "mean_return", seed=untuned.config["seed"],
        budget=trials, seeds=seeds, fresh_seeds=fresh_seeds, prune=prune,
    )  # fmt: skip
    _check_space(study)
    with (
        dispatching(options, [untuned.env_id]) as dispatcher,
        holding(folder := claim(out, f"{untuned.label}-tune")),
    ):
        with whole_or_gone(folder):
            write_marker(folder, study)
        return Search(folder, study, options, trusted=True).run(dispatcher, untuned)


def _check_space(study: Study) -> None:
    try:
        json.dumps(study.model_dump())
    except TypeError as error:
        raise InputError(f"A study is stored as JSON, so it takes only plain values: {error}.") from None
    for key, dimension in study.space.items():
        for value in landmarks(dimension):
            try:
                validate(study.draft({key: value}), schema_for)
            except InputError as error:
                raise InputError(f"The search space reaches {describe({key: value})}:\n{error}") from None


def resume_study(folder: Path, overrides: Overrides, options: Options) -> StudyResult:
    import_optuna()
    stored_configs(folder, options.trust)
    with holding(folder):
        study, changes = read_marker(folder, Study), Draft({})
        changed, held = set(changes.override(overrides)), dict(secrets.held_in(changes.values))
        if changed - {"trials", *held}:
            raise InputError("Only trials=N, the new total, can change in a study that has begun.")
        study.config = study.draft(held).values
        _require_budget(budget := changes.values.get("trials", study.budget), len(study.trials))
        study.budget = budget
        points = [{}, *({key: value} for key, part in study.space.items() for value in landmarks(part))]
        named = (name for point in points for name in trusting.unfamiliar(study.draft(point).values))
        trusting.require(options.trust, folder, list(dict.fromkeys(named)))
        search = Search(folder, study, options, options.trust)
        untuned = search.plan({})
        with dispatching(options, [untuned.env_id]) as dispatcher:
            write_marker(folder, study)
            return search.run(dispatcher, untuned)
