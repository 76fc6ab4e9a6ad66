"""`rlcli.evaluate`: a stored policy's score in the environment that it names."""

import copy
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlcli.agents.registry import schema_for
from rlcli.config.sources import Draft, Overrides, laid_over
from rlcli.config.validation import validate_sections
from rlcli.envs import identity
from rlcli.envs.describe import require_same_spaces
from rlcli.envs.making import FROM_PYTHON, Factory, Recipe
from rlcli.envs.supply import ScoringCopy
from rlcli.errors import InputError
from rlcli.evaluation.playing import AgentActor, Scores, episode_cap, play
from rlcli.evaluation.policy import PathLike, Policy, load, reading
from rlcli.store import trust as trusting

DEFAULT_EPISODES = 100
DEFAULT_SEED = 1_000_000  # a run evaluates itself on its own seed, so this one is fresh

# Plays an evaluation's episodes in a copy of its environment, calling back with the episode at each step.
Player = Callable[[gym.Env, Callable[[int], None]], Scores]


def stored_environment(
    policy: Policy, overrides: Overrides = (), trust: bool = False, env: Factory | None = None
) -> tuple[Recipe, int]:
    """The environment that a checkpoint's run was scored on, and the cap on an episode with no time limit."""
    header, path = policy.checkpoint.header, policy.checkpoint.path
    with reading(path):
        stored = {key: copy.deepcopy(header["config"][key]) for key in ("env", "eval", "python_path", "seed")}
        stored["env"] |= {"id": FROM_PYTHON} if env else {}
        unfamiliar = trusting.unfamiliar(stored)
        stored["env"] = laid_over(stored["env"], stored["eval"].pop("env", None) or {})
    draft = Draft(stored, origin=str(path))
    for key in draft.override(overrides):
        if key.split(".")[0] not in ("env", "python_path") and key != "eval.max_steps":
            raise InputError(f"'{key}' cannot change here. Only env.*, eval.max_steps and python_path can.")
    draft.anchor_paths()
    trusting.require(
        trust, path, [n for n in trusting.named_by(draft.values, with_env=True) if n in unfamiliar]
    )
    config = validate_sections(draft, schema_for)
    return Recipe(config.env, env, config.seed), episode_cap(config.eval.max_steps, header["longest_episode"])


@dataclass(frozen=True)
class Evaluation:
    checkpoint: Path
    env: str
    steps: int
    seed: int
    stochastic: bool
    mean_return: float
    interval: tuple[float, float] | None  # 95%, of this policy's mean; it says nothing of other seeds
    std: float | None
    threshold: float | None
    returns: list[float]
    lengths: list[int]
    seeds: list[int]  # what each episode's `reset` was given
    cap: int | None
    capped: int
    value_error: float | None
    changed: list[str]  # the files of the task that have been edited since training
    video: Path | None = None
    shown: int = 0  # the first episodes, which were recorded or drawn

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"checkpoint": str(self.checkpoint), "video": self.video and str(self.video)}


def evaluate(
    path: PathLike,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = DEFAULT_SEED,
    best: bool = False,
    stochastic: bool | None = None,
    trust: bool = False,
    overrides: Overrides = (),
    env: Factory | None = None,
    engine: str | None = None,
    device: str = "cpu",
    preview: Callable[[Recipe, Player], None] | None = None,
) -> Evaluation:
    """Score a checkpoint, or a run's final policy. The same arguments give the same episodes.

    `stochastic` overrides the run's own choice between greedy and sampled actions.
    `preview` may play them first, in a copy of the environment that it makes.
    """
    from rlcli.analysis.statistics import t_interval  # SciPy is slow to import

    if episodes < 1 or seed < 0 or episodes % 1 or seed % 1:
        raise InputError("episodes must be a whole number from 1, and seed one from 0.")
    episodes, seed = int(episodes), int(seed)
    policy = load(path, best=best, trust=trust, engine=engine, device=device)
    recipe, most_steps = stored_environment(policy, overrides, trust, env)
    stochastic = policy.sampled if stochastic is None else stochastic
    started = time.time()
    with closing(ScoringCopy(recipe, seed)) as scoring, policy.backend.limited_threads():
        require_same_spaces(policy.spaces, scoring.spaces, "this policy")
        cap = None if scoring.has_time_limit else most_steps
        found = identity.factory_digests(scoring.env) if env and scoring.env else {}

        def player(made: gym.Env, on_step: Callable[[int], None]) -> Scores:
            return play(AgentActor(policy.agent, bool(stochastic)), made, episodes, seed, cap, on_step)

        if preview:
            scoring.close()  # it may allow only one copy
            preview(recipe, player)
        scores = player(scoring.as_new(), lambda episode: None)
    header = policy.checkpoint.header
    found |= identity.task_files(
        header["config"] | {"env": recipe.settings.model_dump(), "eval": None}, started
    )
    changed = [name for name in identity.changes(header["task_files"], found) if name in header["task_files"]]
    returns, prediction = scores.returns, policy.config.agent.prediction
    return Evaluation(
        policy.checkpoint.path, recipe.settings.id, policy.steps, seed,
        prediction.stochastic if prediction else stochastic, scores.mean_return,
        t_interval(returns), statistics.stdev(returns) if episodes > 1 else None, scoring.threshold,
        returns, scores.lengths, scores.seeds, cap, scores.capped, scores.value_error, changed,
    )  # fmt: skip
