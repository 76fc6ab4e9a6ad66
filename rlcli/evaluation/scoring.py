"""`rlcli.evaluate`: a stored policy's score in the environment that it names, or a baseline's."""

import copy
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlcli.agents.registry import schema_for
from rlcli.analysis.baselines import Contest, Played, contests, sentence
from rlcli.analysis.statistics import t_interval
from rlcli.config.sources import Draft, Overrides, laid_over
from rlcli.config.validation import validate_sections
from rlcli.envs import identity
from rlcli.envs.describe import require_same_spaces
from rlcli.envs.inventory import Inventory
from rlcli.envs.making import FROM_PYTHON, Factory, Recipe
from rlcli.envs.snapshots import digest_of
from rlcli.envs.supply import ScoringCopy
from rlcli.errors import InputError
from rlcli.evaluation.baselines import Baselines, Rule, acting, is_baseline, load_baselines
from rlcli.evaluation.evidence import Tally, Trace, untraced
from rlcli.evaluation.playing import AgentActor, Scores, episode_cap, play
from rlcli.evaluation.policy import PathLike, Policy, load, reading
from rlcli.store import trust as trusting
from rlcli.store.tables import Table, writing_table

DEFAULT_EPISODES = 100
DEFAULT_SEED = 1_000_000  # a run evaluates itself on its own seed, so this one is fresh

# Plays an evaluation's episodes in a copy of its environment, calling back with the episode at each step.
Player = Callable[[gym.Env, Callable[[int], None]], Scores]
# How baselines did in the environments met so far, which the seeds of a group usually have in common.
Memo = dict[str, list[Played]]


def _overridden(draft: Draft, overrides: Overrides) -> Draft:
    for key in draft.override(overrides):
        if key.split(".")[0] not in ("env", "python_path") and key != "eval.max_steps":
            raise InputError(f"'{key}' cannot change here. Only env.*, eval.max_steps and python_path can.")
    draft.anchor_paths()
    return draft


def _stored_config(policy: Policy, overrides: Overrides, trust: bool, env: Factory | None) -> Any:
    header, path = policy.checkpoint.header, policy.checkpoint.path
    with reading(path):
        stored = {key: copy.deepcopy(header["config"][key]) for key in ("env", "eval", "python_path", "seed")}
        stored["env"] |= {"id": FROM_PYTHON} if env else {}
        unfamiliar = trusting.unfamiliar(stored)
        stored["env"] = laid_over(stored["env"], stored["eval"].pop("env", None) or {})
    draft = _overridden(Draft(stored, origin=str(path)), overrides)
    trusting.require(
        trust, path, [n for n in trusting.named_by(draft.values, with_env=True) if n in unfamiliar]
    )
    return validate_sections(draft, schema_for)


def _given_config(name: str, overrides: Overrides, env: Factory | None) -> Any:
    """For a baseline alone, which has no run to name its environment."""
    values: dict[str, Any] = {"eval": {}, "python_path": None, "seed": 0} | (
        {"env": {"id": FROM_PYTHON}} if env else {}
    )
    draft = _overridden(Draft(values, origin="The command line"), overrides)
    if "env" not in draft.values:
        raise InputError(f"The baseline {name} needs an environment. Add one, as in env=CartPole-v1.")
    return validate_sections(draft, schema_for)


def stored_environment(
    policy: Policy, overrides: Overrides = (), trust: bool = False, env: Factory | None = None
) -> tuple[Recipe, int]:
    """The environment that a checkpoint's run was scored on, and the cap on an episode with no time limit."""
    config, longest = (
        _stored_config(policy, overrides, trust, env),
        policy.checkpoint.header["longest_episode"],
    )
    return Recipe(config.env, env, config.seed), episode_cap(config.eval.max_steps, longest)


@dataclass(frozen=True)
class Evaluation(Played):
    checkpoint: Path | None  # None for a baseline
    env: str
    steps: int
    seed: int
    stochastic: bool
    interval: tuple[float, float] | None  # 95%, of this policy's mean; it says nothing of other seeds
    std: float | None
    threshold: float | None
    lengths: list[int]
    seeds: list[int]  # what each episode's `reset` was given
    cap: int | None
    value_error: float | None
    changed: list[str]  # the files of the task that have been edited since training
    environment: dict[str, Any] = field(repr=False)  # its settings
    files: identity.Digests = field(repr=False)  # of its code and data
    baselines: list[Contest]
    verdict: str | None  # on the baselines
    trace: Path | None
    untraced: list[str]  # the parts of an observation that were too large for it
    video: Path | None = None
    shown: int = 0  # the first episodes, which were recorded or drawn

    def to_dict(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if key not in ("environment", "files")}
        return {key: str(value) if isinstance(value, Path) else value for key, value in fields.items()}


@dataclass(frozen=True)
class _Episodes:
    """Whoever plays them finds the environment as it was when new."""

    scoring: ScoringCopy
    count: int
    seed: int
    cap: int | None

    def play(self, name: str, who: AgentActor | Rule | None, env: Any, *on_step: Any) -> Scores:
        actor, env = (
            (who, env) if isinstance(who, AgentActor) else acting(name, who, env, self.scoring.spaces)
        )
        return play(actor, env, self.count, self.seed, self.cap, *on_step)

    def score(
        self, name: str, who: AgentActor | Rule | None, table: Table | None = None
    ) -> tuple[Played, Scores]:
        tally = Tally(self.scoring.as_new())
        trace = table and Trace(tally, self.scoring.spaces, self.cap, table)
        scores = self.play(name, who, trace or tally)
        if trace:
            trace.flush()
        return Played(
            name, scores.mean_return, scores.returns, scores.capped, tally.success_rate, tally.totals
        ), scores

    def of_baselines(self, rules: dict[str, Rule | None], memo: Memo) -> list[Played]:
        if not rules:
            return []
        key = repr(
            [self.scoring.recipe.settings, self.cap, digest_of(Inventory(self.scoring.as_new()).items)]
        )
        if key not in memo:
            memo[key] = [self.score(name, rule)[0] for name, rule in rules.items()]
        return memo[key]


def evaluate(
    path: PathLike | Rule,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = DEFAULT_SEED,
    best: bool = False,
    stochastic: bool | None = None,
    baselines: Baselines = (),
    trace: PathLike | None = None,
    trust: bool = False,
    overrides: Overrides = (),
    env: Factory | None = None,
    engine: str | None = None,
    device: str = "cpu",
    preview: Callable[[Recipe, Player], None] | None = None,
    memo: Memo | None = None,
) -> Evaluation:
    """Score a checkpoint, a run's final policy or a baseline. The same arguments give the same episodes.

    `stochastic` overrides the run's own choice between greedy and sampled actions.
    `preview` may play them first, in a copy of the environment that it makes.
    """
    if episodes < 1 or seed < 0 or episodes % 1 or seed % 1:
        raise InputError("episodes must be a whole number from 1, and seed one from 0.")
    episodes, seed, rules = int(episodes), int(seed), load_baselines(baselines)
    who: AgentActor | Rule | None
    if callable(path) or is_baseline(path):
        [(name, who)] = load_baselines([path if callable(path) else str(path)]).items()
        if best or stochastic is not None:
            raise InputError(f"--best, --greedy and --stochastic are for a trained policy, not for {name}.")
        policy, config, header = None, _given_config(name, overrides, env), {}
    else:
        policy = load(path, best=best, trust=trust, engine=engine, device=device)
        config, header = _stored_config(policy, overrides, trust, env), policy.checkpoint.header
        stochastic = policy.sampled if stochastic is None else stochastic
        name, who = str(path if isinstance(path, str) else Path(path)), AgentActor(policy.agent, stochastic)
        if prediction := policy.config.agent.prediction:
            stochastic = prediction.stochastic
    recipe, started = Recipe(config.env, env, config.seed), time.time()
    file = None if trace is None else Path(trace).expanduser()
    with ExitStack() as opened:
        scoring = opened.enter_context(closing(ScoringCopy(recipe, seed)))
        if policy:
            require_same_spaces(policy.spaces, scoring.spaces, "this policy")
            opened.enter_context(policy.backend.limited_threads())
        most_steps = episode_cap(config.eval.max_steps, header.get("longest_episode", 0))
        same = _Episodes(scoring, episodes, seed, None if scoring.has_time_limit else most_steps)
        files = identity.factory_digests(scoring.env) if env and scoring.env else {}
        table = opened.enter_context(writing_table(file)) if file else None
        if preview:
            scoring.close()  # it may allow only one copy
            preview(recipe, lambda made, on_step: same.play(name, who, made, on_step))
        played, scores = same.score(name, who, table)
        rivals = same.of_baselines(rules, {} if memo is None else memo)
    environment, known = recipe.settings.model_dump(), header.get("task_files", {})
    files |= identity.task_files({"env": environment, "python_path": config.python_path}, started)
    against = contests([[(played.returns, rival)] for rival in rivals])
    return Evaluation(
        **vars(played), checkpoint=policy.checkpoint.path if policy else None, env=recipe.settings.id,
        steps=policy.steps if policy else 0, seed=seed, stochastic=bool(stochastic) or who is None,
        interval=t_interval(scores.returns), std=statistics.stdev(scores.returns) if episodes > 1 else None,
        threshold=scoring.threshold, lengths=scores.lengths, seeds=scores.seeds, cap=same.cap,
        value_error=scores.value_error, changed=[n for n in identity.changes(known, files) if n in known],
        environment=environment, files=files, baselines=against,
        verdict=sentence("The policy" if policy else name, against, bool(policy)) if against else None,
        trace=file, untraced=[leaf.name for leaf in untraced(scoring.spaces)] if file else [],
    )  # fmt: skip
