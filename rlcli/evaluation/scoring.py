"""`rlcli.evaluate`: a stored policy's score in the environment that it names."""

import statistics
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlcli.agents.registry import schema_for
from rlcli.config.sources import Draft, Overrides
from rlcli.config.validation import validate
from rlcli.envs.check import check
from rlcli.envs.describe import threshold_of
from rlcli.envs.making import Factory, Recipe
from rlcli.errors import InputError
from rlcli.evaluation.playing import Scores, play, require_same_spaces
from rlcli.evaluation.policy import PathLike, Policy, load, reading
from rlcli.store import trust as trusting

DEFAULT_EPISODES = 100
DEFAULT_SEED = 1_000_000  # a run evaluates itself on its own seed, so this one is fresh

# Plays an evaluation's episodes in a copy of its environment, calling back with the episode at each step.
Player = Callable[[gym.Env, Callable[[int], None]], Scores]


def stored_environment(
    policy: Policy, overrides: Overrides = (), trust: bool = False, env: Factory | None = None
) -> tuple[Recipe, int | None]:
    """The environment that a checkpoint names, and the cap on an episode if that has no time limit."""
    header, path = policy.checkpoint.header, policy.checkpoint.path
    with reading(path):
        stored = {key: header["config"][key] for key in ("env", "eval", "python_path")}
        stored["env"] = stored["env"] | ({"id": "replaced"} if env else {})
        named = trusting.named_by(stored, with_env=True)
    draft = Draft(stored | {"agent": "dqn"}, origin=str(path))
    for key in draft.override(overrides):
        if key.split(".")[0] not in stored:
            raise InputError(f"'{key}' cannot change here. Only env.*, eval.max_steps and python_path can.")
    trusting.require(
        trust, path, [name for name in trusting.named_by(draft.values, with_env=True) if name in named]
    )
    config = validate(draft, schema_for)
    recipe = Recipe(config.env, env)
    return recipe, None if recipe.settings.max_episode_steps else config.eval.max_steps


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
    cap: int | None
    capped: int
    value_error: float | None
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
    stochastic: bool = False,
    trust: bool = False,
    overrides: Overrides = (),
    env: Factory | None = None,
    engine: str | None = None,
    device: str = "cpu",
    preview: Callable[[Recipe, Player], None] | None = None,
) -> Evaluation:
    """Score a checkpoint, or a run's final policy. The same arguments give the same episodes.

    `preview` may play them first, in a copy of the environment that it makes.
    """
    from rlcli.analysis.statistics import t_interval  # SciPy is slow to import

    if episodes < 1 or seed < 0 or episodes % 1 or seed % 1:
        raise InputError("episodes must be a whole number from 1, and seed one from 0.")
    episodes, seed = int(episodes), int(seed)
    policy = load(path, best=best, trust=trust, engine=engine, device=device)
    recipe, cap = stored_environment(policy, overrides, trust, env)

    def player(made: gym.Env, on_step: Callable[[int], None]) -> Scores:
        return play(policy.agent, made, episodes, seed, cap, stochastic, on_step)

    with closing(recipe.make()) as made, policy.backend.limited_threads():
        require_same_spaces(policy.spaces, check(made), "this policy")
        if preview:
            preview(recipe, player)
        scores = player(made, lambda episode: None)
        threshold = threshold_of(made)
    returns, settings = scores.returns, policy.config.agent
    if followed := getattr(settings, "policy", None):  # a prediction acts as it did in training
        stochastic = followed == "random" or getattr(settings, "stochastic", False)
    return Evaluation(
        policy.checkpoint.path, recipe.settings.id, policy.steps, seed, stochastic, scores.mean_return,
        t_interval(returns), statistics.stdev(returns) if episodes > 1 else None, threshold,
        returns, scores.lengths, cap, scores.capped, scores.value_error,
    )  # fmt: skip
