"""A study as it is stored, and Optuna's advice on it.

Optuna keeps nothing: each question is put to a study rebuilt from the stored trials. So the one
JSON file is all there is to resume, and a resumed search goes on as an unbroken one would.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from rlcli.config.sources import Draft
from rlcli.errors import import_extra
from rlcli.experiments.folders import MARKER, MOST_RUNS, Marker
from rlcli.experiments.search_space import Range, Space
from rlcli.state import generator

_RANDOM_TRIALS = 8  # before the sampler models what is good
_TRIALS_BEFORE_PRUNING = 4


class Trial(BaseModel):
    number: int = Field(ge=0)
    params: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    scores: list[FiniteFloat] = []  # one for each seed so far
    training_returns: list[FiniteFloat] = []  # each seed's mean while it learned; they break ties
    error: str | None = None

    @property
    def name(self) -> str:
        return f"trial-{self.number}"

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None


class Study(Marker):
    kind: Literal["study"] = "study"
    config: dict[str, Any]  # as the user wrote it, with absolute paths
    config_folder: str
    space: Space
    metric: Literal["mean_return", "value_error"]
    seed: int = Field(ge=0)
    budget: int = Field(ge=1, le=MOST_RUNS)  # of trials
    seeds: int = Field(ge=1)
    fresh_seeds: int = Field(ge=1)
    prune: bool
    trials: list[Trial] = Field(default_factory=list)

    @model_validator(mode="after")
    def _trials_fit(self) -> Self:
        for number, trial in enumerate(self.trials):
            within = trial.params.keys() == self.space.keys() and all(
                _admits(self.space[key], value) for key, value in trial.params.items()
            )
            scored = trial.scores or trial.state in ("running", "failed")
            if trial.number != number or not within or not scored:
                raise ValueError("a trial does not fit the study")
        return self

    def draft(self, params: dict[str, Any]) -> Draft:
        draft = Draft(
            copy.deepcopy(self.config), folder=Path(self.config_folder), origin=MARKER, is_stored=True
        )
        draft.override(params)
        draft.anchor_paths()
        return draft

    @property
    def best(self) -> Trial | None:
        sign = 1 if self.metric == "mean_return" else -1
        complete = [trial for trial in self.trials if trial.state == "complete"]
        return max(complete, key=lambda t: (sign * fmean(t.scores), sum(t.training_returns)), default=None)

    def suggest(self) -> Trial:
        """The next trial to try."""
        number = len(self.trials)
        with _quiet_optuna() as optuna:
            seed = int(generator(self.seed, f"trial/{number}").integers(2**32))
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True, constant_liar=True
            )
            asked = self._rebuilt(optuna, sampler=sampler).ask(self._distributions(optuna)).params
        params = {
            key: dimension.rounded(asked[key]) if isinstance(dimension, Range) else dimension[asked[key]]
            for key, dimension in self.space.items()
        }
        return Trial(number=number, params=params)

    def should_prune(self, trial: Trial) -> bool:
        """Whether its seeds so far are worse than the median complete trial's on the same seeds."""
        if not self.prune:
            return False
        with _quiet_optuna() as optuna:
            pruner = optuna.pruners.MedianPruner(n_startup_trials=_TRIALS_BEFORE_PRUNING)
            rebuilt = self._rebuilt(optuna, pruner=pruner)
            return bool(pruner.prune(rebuilt, rebuilt.trials[trial.number]))

    def _distributions(self, optuna: Any) -> dict[str, Any]:
        """A choice goes by its index, since Optuna takes no lists or mappings as values."""
        kinds = optuna.distributions
        return {
            key: (kinds.IntDistribution if part.whole else kinds.FloatDistribution)(
                part.low, part.high, part.log
            )
            if isinstance(part, Range)
            else kinds.CategoricalDistribution(range(len(part)))
            for key, part in self.space.items()
        }

    def _rebuilt(self, optuna: Any, **parts: Any) -> Any:
        rebuilt = optuna.create_study(
            direction="maximize" if self.metric == "mean_return" else "minimize", **parts
        )
        states, distributions = optuna.trial.TrialState, self._distributions(optuna)
        for trial in self.trials:
            scores = trial.scores
            params = {
                key: trial.params[key] if isinstance(part, Range) else part.index(trial.params[key])
                for key, part in self.space.items()
            }
            means = {seeds: fmean(scores[:seeds]) for seeds in range(1, len(scores) + 1)}
            rebuilt.add_trial(
                optuna.trial.create_trial(
                    state=states.FAIL if trial.state == "failed" else states[trial.state.upper()],
                    value=trial.score if trial.state in ("complete", "pruned") else None,
                    params=params,
                    distributions=distributions,
                    # The pruner goes by a live trial's best value, so it is shown only the latest.
                    intermediate_values=dict(list(means.items())[-1:]) if trial.state == "running" else means,
                )
            )
        return rebuilt


def _admits(dimension: Range | list[Any], value: Any) -> bool:
    if not isinstance(dimension, Range):
        return value in dimension
    return (
        isinstance(value, int if dimension.whole else int | float)
        and dimension.low <= value <= dimension.high
    )


def import_optuna() -> Any:
    return import_extra("optuna", "optuna", "Tuning")


@contextmanager
def _quiet_optuna() -> Iterator[Any]:
    optuna = import_optuna()
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield optuna
    finally:
        optuna.logging.set_verbosity(before)
