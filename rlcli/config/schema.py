"""The keys of a config that do not depend on the agent."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PrivateAttr, create_model

from rlcli.config.base import Count, Fraction, Horizon, Kwargs, Pluggable, Positive, Settings, setting

DEFAULT_STEPS = 100_000


class WrapperSettings(Settings):
    bare = "name"
    name: str = setting(..., "A class in gymnasium.wrappers, module:Class or file.py:Class.")
    kwargs: Kwargs = setting({}, "Passed to the wrapper.")


class EnvSettings(Settings):
    bare = "id"
    id: str = setting(..., "A Gymnasium id, module:Id-v0, or file.py:Class.", min_length=1)
    kwargs: Kwargs = setting({}, "Passed to the environment.")
    wrappers: list[WrapperSettings] = setting([], "Applied in order, innermost first.")
    num_envs: int = setting(1, "Copies of the environment stepped together.", ge=1, le=4096)
    max_episode_steps: Count | None = setting(None, "Time limit; null keeps the environment's own.")
    subprocess: bool = setting(False, "Step each copy in its own process. For slow environments.")
    seed_every_episode: bool = setting(
        True, "false passes a seed to the first reset only, for environments whose seed picks a scenario."
    )


class NetworkSettings(Pluggable):
    built_in = ("auto",)
    name: str = setting("auto", "auto (an MLP, behind a CNN for images), or a torch module as file.py:Class.")
    hidden: list[Annotated[int, Field(ge=1, le=10**7)]] = setting(
        [64, 64], "Width of each hidden layer.", max_length=256
    )
    activation: Literal["relu", "tanh"] = setting("relu", "Nonlinearity of the hidden layers.")
    layer_norm: bool = setting(False, "Normalise each hidden layer before its nonlinearity.")


class FeatureSettings(Pluggable):
    built_in = ("auto", "raw", "one-hot", "aggregation", "tiles", "fourier", "rbf", "polynomial")
    name: str = setting("auto", f"{', '.join(built_in)}, or file.py:Class.")
    tilings: int = setting(8, "tiles: the number of offset grids.", ge=1, le=4096)
    tiles: int | None = setting(
        None, "tiles, aggregation, rbf: cells or centres per dimension; null chooses.", ge=1, le=10**6
    )
    order: int = setting(3, "fourier, polynomial: the highest frequency or power.", ge=1, le=1000)
    bias: bool = setting(True, "raw: add a constant feature.")
    low: list[float | None] | None = setting(
        None, "Lower bound of each number observed; null keeps or estimates."
    )
    high: list[float | None] | None = setting(
        None, "Upper bound of each number observed; null keeps or estimates."
    )
    max_size: Count = setting(2**20, "tiles: a larger table is hashed into this many features.")


class Prediction(NamedTuple):
    """A run that learns the values of a fixed policy, not a policy of its own."""

    policy: str  # "random", or the path of a checkpoint or run
    stochastic: bool

    @classmethod
    def of(cls, agent: Mapping[str, Any]) -> Self | None:
        """From an agent's settings as plain values. None for control."""
        policy = agent.get("policy")
        return cls(policy, policy == "random" or bool(agent.get("stochastic"))) if policy else None

    @property
    def checkpoint(self) -> str | None:
        return None if self.policy == "random" else self.policy


class Hardware(NamedTuple):
    """What a config asks to run on. Each may be "auto"."""

    engine: str
    device: str
    threads: int | Literal["auto"]


class AgentSettings(Settings):
    """Every agent's schema extends this one."""

    bare = "name"
    # The keys that give an agent's weights their meaning. A warm start takes them from its starting policy.
    of_the_weights: ClassVar[tuple[str, ...]] = (
        "network", "normalize_observations", "dueling", "shared_network", "initial_std", "features", "shape",
    )  # fmt: skip
    name: str = setting(..., "A name from `rlcli list agents`, or file.py:Class.")
    gamma: Fraction = setting(0.99, "Discount of future rewards.")

    @property
    def prediction(self) -> Prediction | None:
        return Prediction.of(vars(self))

    def rows_per_update(self, num_envs: int) -> int:
        """The network's typical batch, from which `engine: auto` and `threads: auto` judge the work."""
        return 0

    def first_update(self, num_envs: int) -> tuple[int, str]:
        """The fewest steps in which the agent learns anything, and the keys to lower for fewer."""
        return 0, ""


class EvalSettings(Settings):
    every: Count | Literal["auto"] | None = setting(
        "auto",
        "Steps between evaluations; auto is a tenth of the run, at least 10,000; null is the end only.",
    )
    episodes: Count = setting(10, "Episodes in each evaluation.")
    max_steps: Count | Literal["auto"] = setting(
        "auto",
        "Where an episode stops if there is no time limit; auto is 10,000, or twice the longest in training.",
    )
    actions: Literal["auto", "greedy", "sampled"] = setting(
        "auto", "How the policy acts once trained; auto is greedy unless sampling is clearly better."
    )
    env: Kwargs | None = setting(None, "Keys laid over env, to score on other data or settings.")


StopSettings: Any = create_model(  # not a class statement, since `return` is a keyword
    "StopSettings",
    __base__=Settings,
    seconds=(Positive | None, setting(None, "A time budget. The run's schedules end with it.")),
    **{"return": (float | None, setting(None, "A score to reach, and to confirm on fresh episodes."))},  # type: ignore[call-overload]
    patience=(Count | None, setting(None, "Evaluations in a row without a better score.")),
    pace=(
        list[Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=2, max_length=2)]] | str | None,
        setting(None, "A run with a time budget, to repeat it step for step in place of the clock."),
    ),
)


class CheckpointSettings(Settings):
    every: Count | None = setting(None, "Steps between checkpoints; null goes by seconds alone.")
    seconds: Positive = setting(
        60.0, "Seconds between checkpoints; longer if saving would pass 2% of the time."
    )
    keep: Count = setting(3, "Periodic checkpoints to keep.")


class LogSettings(Settings):
    every: Count | Literal["auto"] = setting("auto", "Steps between rows of metrics; auto gives 100 rows.")
    info: list[str] = setting([], "Keys of numbers in the environment's info, logged as means.")


def _known_device(device: str) -> str:
    kind, _, index = (device := device.lower()).partition(":")
    if device not in ("auto", "cpu", "cuda", "mps") and not (kind == "cuda" and index.isdecimal()):
        raise ValueError("should be auto, cpu, cuda, cuda:N or mps")
    return device


class Config(Settings):
    env: EnvSettings = setting(..., "The environment: an id or a mapping.")
    agent: AgentSettings = setting(..., "The agent: a name or a mapping.")
    steps: Count = setting(
        DEFAULT_STEPS, "Environment steps, summed over num_envs. With stop.seconds, no limit by default."
    )
    seed: int = setting(0, "The source of all the run's randomness.", ge=0, lt=2**63)
    device: Annotated[str, AfterValidator(_known_device)] = setting("auto", "auto, cpu, cuda, cuda:N or mps.")
    engine: Literal["auto", "compiled", "torch"] = setting("auto", "What computes the networks.")
    threads: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"] = setting(
        "auto", "CPU threads for the networks."
    )
    eval: EvalSettings = setting({}, "Scoring the policy during training and at its end.")
    stop: StopSettings = setting({}, "Ending the run, as finished, before its last step.")
    checkpoint: CheckpointSettings = setting({}, "Saving.")
    log: LogSettings = setting({}, "Metrics and TensorBoard.")
    start_from: str | None = setting(
        None, "A run, a group or a checkpoint whose policy training begins with."
    )
    python_path: str | None = setting(None, "Folder of the modules that this config names; found for you.")
    _horizon: Horizon = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._horizon = context["horizon"] if context else Horizon(self.steps)

    @property
    def horizon(self) -> Horizon:
        return self._horizon

    @property
    def eval_every(self) -> int | None:
        return max(10_000, self.horizon.steps // 10) if self.eval.every == "auto" else self.eval.every

    @property
    def log_every(self) -> int:
        return max(100, self.horizon.steps // 100) if self.log.every == "auto" else self.log.every

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.engine, self.device, self.threads)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
