"""Linear value-function approximation: v(S, w) = x(S).w, learned by dw = alpha (target - v) x(S).

    linear_monte_carlo.py     the target is G, the return
    linear_td.py              the target is r + gamma v', with eligibility traces or replay
    linear_least_squares.py   solves for the weights at which those steps come to rest

Control acts epsilon-greedily on q. Prediction follows a fixed policy.
"""

from typing import Any

import numpy as np

from rlcli.agents.base import Agent, Context, StoringAgent
from rlcli.agents.shared import greedy
from rlcli.agents.shared.linear_settings import LinearSettings
from rlcli.agents.shared.prediction import FixedPolicy
from rlcli.compiling import rule
from rlcli.config import references
from rlcli.engines.linear.function import LinearFunction
from rlcli.errors import NotFinite
from rlcli.spaces import Transition
from rlcli.state import State

_ONLINE_TD, _REPLAYED_TD = "rlcli.agents.linear_td:OnlineTD", "rlcli.agents.linear_td:ReplayedTD"
_OTHER_METHODS = {
    "monte-carlo": "rlcli.agents.linear_monte_carlo:MonteCarlo",
    "lstd": "rlcli.agents.linear_least_squares:LSTD",
    "lspi": "rlcli.agents.linear_least_squares:LSPI",
}
_DIVERGED = 1e9  # an error of this many rewards


@rule
def gradient_step(w: np.ndarray, x: np.ndarray, target: float, alpha: float) -> tuple[np.ndarray, float]:
    """The change in the weights of the active features, and the error."""
    v = (w * x).sum()
    dw = alpha * (target - v) * x
    return dw, target - v


@rule
def descend(w: np.ndarray, active: np.ndarray, x: np.ndarray, targets: np.ndarray, alpha: float) -> float:
    """A step towards each target in turn, each from the weights that the last left. Sums the errors."""
    errors = 0.0
    for t in range(len(targets)):
        dw, error = gradient_step(w[active[t]], x[t], targets[t], alpha)
        for k in range(len(dw)):  # hashed tiles may name a weight twice
            w[active[t, k]] += dw[k]
        errors += abs(error)
    return errors


class LinearVFA(Agent):
    """Linear and tabular value functions: Monte Carlo, TD(lambda), SARSA, Q-learning, LSTD and LSPI."""

    Settings = LinearSettings
    settings: LinearSettings
    engines = ("compiled",)
    policy_parts = ("function",)
    learning_parts: tuple[str, ...] = ("rng", "actions", "undecided")

    def __new__(cls, settings: LinearSettings, context: Context) -> Any:
        """This class acts, and the subclass for the method learns."""
        if cls is not LinearVFA or not context.training:
            return super().__new__(cls)
        learner = _OTHER_METHODS.get(settings.method, _REPLAYED_TD if settings.replay else _ONLINE_TD)
        return super().__new__(references.load(learner))

    def __init__(self, settings: LinearSettings, context: Context) -> None:
        super().__init__(settings, context)
        assert settings.shape != "auto"
        actions = 1 if settings.shape == "state" else self.require_discrete_actions()
        self.function = LinearFunction(
            settings.features,
            context.spaces.observations,
            settings.shape,
            actions,
            context.sample_observations,
            few=settings.solves,
        )
        prediction = settings.prediction
        self.fixed = FixedPolicy(context, prediction.stochastic) if prediction else None
        self.epsilon = settings.epsilon.function()
        self.rng = context.generator("actions")
        self.prepare()

    def prepare(self) -> None:
        """Make what learning needs, to fit the features."""
        function, spaces, copies = self.function, self.context.spaces, self.context.num_envs
        self._single = function.buffers(1)
        self.here, self.there = function.buffers(copies), function.buffers(copies)  # S and S', encoded
        self.actions, self.next_actions = np.zeros((2, copies, spaces.actions.width), np.float32)  # A, A'
        self.undecided = list(range(copies))  # copies whose next action is not chosen yet
        self._encoded = False  # whether `here` holds the current observations
        self._draws = np.zeros(copies)

    def restore_policy(self, state: State) -> None:
        super().restore_policy(state)
        self.prepare()  # a checkpoint brings its own features

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Within an episode, `observe` has chosen the action already, since SARSA's target needs it."""
        if self.undecided or not self._encoded:
            self.function.encode(observations, self.here)
            self._encoded = True
        if self.undecided:
            chosen = self.behave(observations, masks, self.here.outputs, self.rng)
            for copy in self.undecided:
                self.actions[copy] = chosen[copy]
            self.undecided = []
        return self.actions

    def observe(self, step: Transition) -> None:
        there, next_actions = self.function.encode(step.next_observations, self.there), self.next_actions
        if self.fixed:
            next_actions[:] = self.fixed.sample(step.next_observations, step.next_masks, self.rng)
        else:
            self.metrics["rollout/exploration_rate"] = epsilon = self.epsilon(self.steps)
            greedy.epsilon_greedy(
                there.outputs, step.next_masks, epsilon, self.rng.random(out=self._draws), next_actions
            )
        self.learn(step)
        self.here, self.there, self.actions, self.next_actions = there, self.here, next_actions, self.actions
        if step.ended:
            self.begin_episodes(step.ended)

    def learn(self, step: Transition) -> None:
        """Learn from S, A, r, S' and A'."""
        raise NotImplementedError

    def begin_episodes(self, copies: list[int]) -> None:
        self.undecided = sorted({*self.undecided, *copies})

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.begin_episodes(copies)

    def behave(
        self, observations: np.ndarray, masks: np.ndarray, q: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        if self.fixed:
            return self.fixed.sample(observations, masks, rng)
        return greedy.choose(q, masks, self.epsilon(self.steps), rng)

    def chances(self, observations: np.ndarray, masks: np.ndarray, q: np.ndarray) -> np.ndarray:
        if self.fixed:
            return self.fixed.probabilities(observations, masks)
        return greedy.chances(q, masks, self.epsilon(self.steps))

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        encoded = self.function.encode(observations, self._single if len(observations) == 1 else None)
        return self.behave(observations, masks, encoded.outputs, rng)

    def sampling_chances(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.chances(observations, masks, self.function.encode(observations).outputs)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.settings.shape == "state":
            raise self.no_answer("action values", "it learned state values only")
        return self.function.encode(observations).outputs

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        outputs = self.function.encode(observations).outputs
        if self.settings.shape == "state":
            return outputs[:, 0]
        if self.fixed:
            return np.asarray(np.vecdot(outputs, self.fixed.probabilities(observations, masks)))
        return greedy.best_value(outputs, masks)


class StoringMethod(LinearVFA, StoringAgent):
    """The methods that learn from stored steps."""

    learn = StoringAgent.observe


class GradientMethod(LinearVFA):
    """The methods that take steps of size alpha, and that may therefore diverge."""

    learning_parts = (*LinearVFA.learning_parts, "error_limit")

    def prepare(self) -> None:
        super().prepare()
        self._lr = self.settings.lr.function()
        self._lr_divisor = self.function.mean_square_norm if self.settings.scale_lr else 1.0
        self.error_limit = 0.0

    def start_from(self, source: Agent) -> None:
        super().start_from(source)
        self.error_limit = _DIVERGED * float(np.abs(self.function.weights).max())

    def step_size(self) -> float:
        return self._lr(self.steps) / self._lr_divisor

    def record(self, errors: float, rewards: np.ndarray, alpha: float) -> None:
        """Count an update for each reward, and stop the run if their errors are beyond all reason."""
        self.updates += len(rewards)
        self.metrics["td_error"], self.metrics["learning_rate"] = errors / len(rewards), alpha
        if not errors <= self.error_limit:
            self.error_limit = max(self.error_limit, _DIVERGED * float(np.abs(rewards).sum()))
            if not errors <= self.error_limit:
                raise NotFinite(f"the linear weights diverged: {self._likely_cause(alpha)}")

    def _likely_cause(self, alpha: float) -> str:
        safe = 1 / self.function.mean_square_norm
        if alpha > safe:
            return f"agent.lr ({alpha:.3g}) is too large for these features. Keep it below {safe:.3g}"
        if self.settings.method == "q-learning" or self.settings.replay:
            return "off-policy bootstrapping with shared features is unstable. Try sarsa or a lower lr"
        return "the steps are too large. Lower agent.lr or agent.trace_lambda, or use true-online traces"
