"""The settings of `linear-vfa`, and which of them go together."""

from typing import Any, Literal, Self

from pydantic import PrivateAttr, model_validator

from rlcli.agents.shared.prediction import policy_setting, stochastic_setting
from rlcli.config.base import (
    MAX_COUNT,
    Count,
    Fraction,
    FractionSchedule,
    Horizon,
    Positive,
    Schedule,
    setting,
)
from rlcli.config.schema import AgentSettings, FeatureSettings

Method = Literal["auto", "monte-carlo", "td", "sarsa", "expected-sarsa", "q-learning", "lstd", "lspi"]


class LinearSettings(AgentSettings):
    method: Method = setting("auto", "The target; auto is td given a policy, else q-learning.")
    shape: Literal["auto", "state", "state-action", "all-actions"] = setting(
        "auto", "x(S) to v; x(S, A) to q; or x(S) to every action's q. auto is state where v is enough."
    )
    features: FeatureSettings = setting({}, "The feature map x.")
    policy: str | None = policy_setting(None)
    stochastic: bool = stochastic_setting()
    lr: Schedule = setting({"start": 0.3, "end": 0.003}, "The step size alpha: a number or a schedule.")
    scale_lr: bool = setting(
        False, "Divide lr by the mean of x.x, which for tiles is the tilings. On unless you give lr."
    )
    epsilon: FractionSchedule = setting(
        {"start": 0.5, "end": 0.01, "fraction": 0.7}, "Chance of a random action."
    )
    trace_lambda: Fraction = setting(0.8, "Decay of the eligibility traces; 0 is one-step TD.")
    traces: Literal["true-online", "accumulating", "replacing"] = setting("true-online", "The kind of trace.")
    replay: bool = setting(False, "Learn one-step targets from stored experience, not from the latest step.")
    batch_size: Count = setting(8, "replay: transitions replayed after each step.")
    buffer_size: Count = setting(100_000, "replay, lspi: transitions stored.")
    solve_every: Count = setting(
        1000, "lstd, lspi: steps between solutions. lspi also waits for a fifth more data."
    )
    iterations: Count = setting(10, "lspi: the most policy improvements in one solution.")
    ridge: Positive | None = setting(
        None, "lstd, lspi: added to the diagonal, in units of a feature's mean square; null chooses."
    )

    _horizon: Horizon = PrivateAttr(Horizon(MAX_COUNT))

    def model_post_init(self, context: Any) -> None:
        if context:
            self._horizon = context["horizon"]

    @property
    def horizon(self) -> Horizon:
        return self._horizon

    @property
    def solves(self) -> bool:
        return self.method in ("lstd", "lspi")

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend(cls, given: Any) -> Any:
        return {"scale_lr": "lr" not in given} | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        predicts = self.prediction is not None
        method = self.method if self.method != "auto" else "td" if predicts else "q-learning"
        needs_q = not predicts or method in ("sarsa", "expected-sarsa")
        shape = self.shape if self.shape != "auto" else "all-actions" if needs_q else "state"
        if method in ("td", "lstd") and not predicts:
            raise ValueError(
                f"{method} predicts a fixed policy's values. Set agent.policy to random or a checkpoint, "
                f"or use {'lspi' if method == 'lstd' else 'sarsa'} for control"
            )
        if method in ("q-learning", "lspi") and predicts:
            raise ValueError(f"{method} learns a policy of its own. Remove agent.policy, or use td or lstd")
        if shape == "state" and needs_q:
            raise ValueError(f"{method} needs action values here. Use shape all-actions or state-action")
        if self.replay and method in ("monte-carlo", "lstd", "lspi"):
            raise ValueError(f"replay is for td, sarsa, expected-sarsa and q-learning, not {method}")
        return self.model_copy(update={"method": method, "shape": shape})
