"""Linear value-function approximation: v(S, w) = x(S).w, learned by dw = alpha (target - v) x(S).

    monte-carlo      G, the return             td      r + gamma v(S')
    sarsa            r + gamma q(S', A')       lstd    solves for where td(lambda) converges
    expected-sarsa   r + gamma E q(S', a)      lspi    lstd on stored experience, then the greedy policy,
    q-learning       r + gamma max q(S', a)            until nothing changes

Control acts epsilon-greedily on q. Prediction follows a fixed policy.
"""

import numpy as np

from rlcli.agents.base import Agent, Context
from rlcli.agents.shared import greedy, traces
from rlcli.agents.shared.least_squares import LeastSquares
from rlcli.agents.shared.linear_settings import LinearSettings
from rlcli.agents.shared.prediction import FixedPolicy
from rlcli.engines.linear.function import Encoded, LinearFunction
from rlcli.errors import NotFinite
from rlcli.experience.episodes import Episodes
from rlcli.experience.replay import Replay
from rlcli.spaces import Transition

_NEGLIGIBLE_TRACE = 1e-6  # of a typical feature's size
_DIVERGED = 1e9  # an error of this many rewards
_LSPI_CHUNK = 4096


class LinearVFA(Agent):
    """Linear and tabular value functions: Monte Carlo, TD(lambda), SARSA, Q-learning, LSTD and LSPI."""

    Settings = LinearSettings
    settings: LinearSettings
    engines = ("compiled",)
    policy_parts = ("function",)

    def __init__(self, settings: LinearSettings, context: Context) -> None:
        super().__init__(settings, context)
        assert settings.shape != "auto"
        spaces, copies, self.method = context.spaces, context.num_envs, settings.method
        actions = 1 if settings.shape == "state" else self.require_discrete_actions()
        solves = self.method in ("lstd", "lspi")
        self.function = function = LinearFunction(
            settings.features,
            spaces.observations,
            settings.shape,
            actions,
            context.sample_observations,
            solves,
        )
        self.fixed = FixedPolicy(context, settings.stochastic) if settings.policy else None
        self.epsilon, self._lr = settings.epsilon.function(), settings.lr.function()
        self._gamma, self._scale_lr, self._replays = settings.gamma, settings.scale_lr, settings.replay
        self._single = function.buffers(1)
        if not context.training:
            return

        self.rng = context.generator("actions")
        self.here, self.there = function.buffers(copies), function.buffers(copies)
        self.actions, self._next_actions = np.zeros((2, copies, spaces.actions.width), np.float32)
        self._draws = np.zeros(copies)
        self.undecided = list(range(copies))  # copies whose next action is not chosen yet
        self._encoded = False  # whether `here` holds the current observations
        self.error_limit = 0.0
        traced = self.method not in ("monte-carlo", "lstd", "lspi") and not settings.replay
        self._decay = settings.gamma * settings.trace_lambda if traced else 0.0
        self._trace_kind = traces.KINDS.index(settings.traces)
        self.traces = traces.Traces(copies, len(function.weights) if self._decay else 0)
        self.learning_parts = ("rng", "actions", "undecided", "error_limit", "traces")
        if self.method == "monte-carlo":
            self.episodes = Episodes(copies, spaces.observations.width)
            self.learning_parts += ("episodes",)
        if solves:
            trace_lambda = settings.trace_lambda if self.method == "lstd" else 0.0
            self.system = LeastSquares(function, copies, settings.gamma, trace_lambda, settings.ridge)
            self.caution = self.system.caution
            self.learning_parts += ("system",) if self.method == "lstd" else ()
        if settings.replay or self.method == "lspi":
            self.replay = Replay(
                spaces, copies, settings.buffer_size, 1, settings.gamma, context.generator("replay")
            )
            self.replay.reserve(settings.batch_size * copies)
            self.learning_parts += ("replay",)

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Within an episode, `observe` has chosen the action already, since SARSA's target needs it."""
        if self.undecided or not self._encoded:
            self.function.encode(observations, self.here)
            self._encoded = True
        if self.undecided:
            chosen = self._behave(observations, masks, self.here.outputs, self.rng)
            for copy in self.undecided:
                self.actions[copy] = chosen[copy]
            self.undecided = []
        return self.actions

    def observe(self, step: Transition) -> None:
        there, next_actions = self.function.encode(step.next_observations, self.there), self._next_actions
        if self.fixed:
            next_actions[:] = self.fixed.sample(step.next_observations, step.next_masks, self.rng)
        else:
            self.metrics["rollout/exploration_rate"] = epsilon = self.epsilon(self.steps)
            greedy.epsilon_greedy(
                there.outputs, step.next_masks, epsilon, self.rng.random(out=self._draws), next_actions
            )

        if self.method == "monte-carlo":
            self._monte_carlo(step)
        elif self.method in ("lstd", "lspi"):
            self._least_squares(step)
        elif self._replays:
            self._replay(step)
        else:
            self._bootstrap(
                self.here, step.actions, step.rewards, step.terminated,
                there.outputs, step.next_observations, step.next_masks, next_actions,
            )  # fmt: skip

        self.here, self.there, self.actions, self._next_actions = there, self.here, next_actions, self.actions
        if step.ended:
            self._begin_episodes(step.ended)

    def _bootstrap(
        self,
        here: Encoded,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        next_q: np.ndarray,
        next_observations: np.ndarray,
        next_masks: np.ndarray,
        next_actions: np.ndarray,
    ) -> None:
        """The TD methods, which differ only in the value that they give the next state."""
        followed = next_actions
        if self.method == "q-learning":
            followed = greedy.choose(next_q, next_masks, 0.0, None)
        elif self.method == "expected-sarsa":
            next_q = np.vecdot(next_q, self._chances(next_observations, next_masks, next_q))[:, None]
        self._update(here, actions, rewards, terminated, next_q, followed, next_actions)

    def _monte_carlo(self, step: Transition) -> None:
        self.episodes.add(step)
        for copy in step.ended:  # a time limit is no end, so the estimate stands in for the rest
            column = 0 if self.function.outputs == 1 else int(self._next_actions[copy, 0])
            self._learn_episode(copy, 0.0 if step.terminated[copy] else self.there.outputs[copy, column])

    def _learn_episode(self, copy: int, tail: float) -> None:
        observations, actions, returns = self.episodes.pop(copy, self.settings.gamma, tail)
        visited = self.function.encode(observations)
        self._update(
            visited, actions, returns, np.ones(len(returns), bool), visited.outputs, actions, actions
        )

    def _replay(self, step: Transition) -> None:
        self.replay.add(step, step.rewards)
        batch = self.replay.sample(self.settings.batch_size * len(step.rewards))
        next_q = self.function.encode(batch.next_observations).outputs
        self._bootstrap(
            self.function.encode(batch.observations), batch.actions,
            batch.returns, batch.discounts == 0, next_q, batch.next_observations, batch.next_masks,
            self._behave(batch.next_observations, batch.next_masks, next_q, self.rng),
        )  # fmt: skip

    def _update(
        self,
        here: Encoded,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        next_q: np.ndarray,
        followed: np.ndarray,
        next_actions: np.ndarray,
    ) -> None:
        function = self.function
        alpha = self._lr(self.steps) / (function.mean_square_norm if self._scale_lr else 1.0)
        error = traces.td_update(
            function.weights, function.stride, here.indices, here.values, actions, rewards, terminated,
            next_q, followed, next_actions, alpha, self._gamma, self._decay, self._trace_kind,
            _NEGLIGIBLE_TRACE * function.feature_size, self.traces.z, self.traces.live,
        )  # fmt: skip
        self.updates += len(rewards)
        self.metrics["td_error"], self.metrics["learning_rate"] = error / len(rewards), alpha
        if not error <= self.error_limit:
            self.error_limit = max(self.error_limit, _DIVERGED * float(np.abs(rewards).sum()))
            if not error <= self.error_limit:
                raise self._divergence(alpha)

    def _divergence(self, alpha: float) -> NotFinite:
        safe = 1 / self.function.mean_square_norm
        if alpha > safe:
            cause = f"agent.lr ({alpha:.3g}) is too large for these features. Keep it below {safe:.3g}"
        elif self.method == "q-learning" or self.settings.replay:
            cause = "off-policy bootstrapping with shared features is unstable. Try sarsa or a lower lr"
        else:
            cause = "the steps are too large. Lower agent.lr or agent.trace_lambda, or use true-online traces"
        return NotFinite(f"the linear weights diverged: {cause}")

    def _least_squares(self, step: Transition) -> None:
        if self.method == "lstd":
            self.system.add(
                self.here, step.actions, step.rewards, step.terminated, self.there, self._next_actions
            )
        else:
            self.replay.add(step, step.rewards)
        if not self.times_due(self.settings.solve_every):
            return
        weights = self.function.weights
        for _ in range(self.settings.iterations if self.method == "lspi" else 1):
            if self.method == "lspi":
                self._evaluate_greedy_policy()
            before, weights[:] = weights.copy(), self.system.solve()
            self.updates += 1
            if np.array_equal(before, weights):
                break

    def _evaluate_greedy_policy(self) -> None:
        """Build the system whose solution is q of the policy that is greedy in the current weights."""
        self.system.forget()
        for start in range(0, self.replay.used, _LSPI_CHUNK):
            batch = self.replay.take(start, min(start + _LSPI_CHUNK, self.replay.used))
            if len(batch.slots):
                here, there = map(self.function.encode, (batch.observations, batch.next_observations))
                actions = batch.actions
                best = greedy.choose(there.outputs, batch.next_masks, 0.0, None)
                self.system.add(here, actions, batch.returns, batch.discounts == 0, there, best)

    def _begin_episodes(self, copies: list[int]) -> None:
        self.undecided = sorted({*self.undecided, *copies})
        for copy in copies:
            (self.system if self.method == "lstd" else self.traces).clear(copy)

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self._begin_episodes(copies)
        if "replay" in self.learning_parts:
            self.replay.abandon_episodes(copies)
        for copy in copies:
            if self.method == "monte-carlo" and self.episodes.has_steps(copy):
                column = 0 if self.function.outputs == 1 else int(self.actions[copy, 0])
                self._learn_episode(copy, self.function.encode(observations).outputs[copy, column])

    def _behave(
        self, observations: np.ndarray, masks: np.ndarray, q: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        if self.fixed:
            return self.fixed.sample(observations, masks, rng)
        return greedy.choose(q, masks, self.epsilon(self.steps), rng)

    def _chances(self, observations: np.ndarray, masks: np.ndarray, q: np.ndarray) -> np.ndarray:
        if self.fixed:
            return self.fixed.probabilities(observations, masks)
        return greedy.chances(q, masks, self.epsilon(self.steps))

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        encoded = self.function.encode(observations, self._single if len(observations) == 1 else None)
        return self._behave(observations, masks, encoded.outputs, rng)

    def sampling_chances(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._chances(observations, masks, self.function.encode(observations).outputs)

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
