"""What users' torch agents share, whether they learn from replay or from rollouts."""

import inspect
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent
from torch.optim import Optimizer

from rlcli.agents.base import Agent, Context
from rlcli.agents.shared import distributions
from rlcli.agents.shared.neural import NeuralAgent, NeuralSettings
from rlcli.config.references import require_signature
from rlcli.engines.architecture import Architecture
from rlcli.engines.torch.modules import split_inputs
from rlcli.engines.torch.state import Tensors, TorchPart
from rlcli.errors import DamagedFile, InputError
from rlcli.spaces import Transition
from rlcli.torch_base.assigned import Assigned
from rlcli.torch_base.descent import Descent, NoCrossedRows
from rlcli.torch_base.networks import ConfiguredNetwork, Observations, joined
from rlcli.torch_base.policies import Kind, as_rows, checked_kind

_FREE_NAMES = {"policy", "critic", "network", "caution"}  # of the base's, those that `build` may assign
_FORBIDDEN_LOGIT = -1e9  # finite, so that a probability of 0 times its logarithm is 0


class TorchAgent(NeuralAgent):
    """A subclass calls `assemble` last in its `__init__`."""

    engines = ("torch",)  # type: ignore[assignment]
    exported_by = "rlcli.exporting.torch_agent:answers"
    policy_kinds: ClassVar[tuple[Kind, ...]] = tuple(Kind)

    def __init__(self, settings: NeuralSettings, context: Context) -> None:
        super().__init__(settings, context)
        actions, layout = context.spaces.actions, context.spaces.observations
        if not (actions.continuous or actions.kind == "Discrete"):
            raise InputError(
                f"{settings.name} needs Discrete actions or a Box of real numbers, but this environment's "
                f"are not. Use ppo, or subclass rlcli.Agent."
            )
        self.device = torch.device(context.device)
        self.num_actions = actions.count or actions.width
        self.num_inputs = self.inputs.size
        self.image_shapes = [image.image_shape for image in layout.images]
        self.input_layout = Architecture(settings.network, self.num_inputs, 0, tuple(layout.images))
        self._sampler = distributions.Gaussian(actions, 1) if actions.continuous else None
        self._softmax = distributions.Categorical(actions)
        self._initial_weights = context.generator("networks") if context.training else None
        self._targets: list[tuple[nn.Module, nn.Module]] = []
        self._own_modules: list[nn.Module] = []  # those that may have modes, or need the usual layout
        self._is_training = self._has_trained = False

    # What a user writes.

    @abstractmethod
    def build(self) -> None:
        """Assign the modules, tensors and optimisers. They are saved, and moved to the device."""

    @abstractmethod
    def policy(self, observations: Observations) -> Any:
        """Action values or a Categorical; for a Box, actions or a Normal. Masks are applied for you."""

    def loss(self, batch: Any) -> Tensor:
        """The number to minimise."""
        raise NotImplementedError

    def train_on(self, batch: Any) -> None:
        """One update. Override it in place of `loss` to take several steps, or to take them yourself."""
        self.minimize(self.loss(batch))

    # What a user calls.

    def make_network(
        self, outputs: int, extra_inputs: int = 0, output_gain: float | None = None
    ) -> nn.Module:
        """`agent.network`, called with observations and then any extra inputs, such as actions."""
        inputs = self.num_inputs + extra_inputs
        architecture = replace(self.input_layout, inputs=inputs, outputs=outputs, output_gain=output_gain)
        return ConfiguredNetwork(architecture, self._initial_weights).to(self.device)

    def minimize(self, loss: Tensor, *optimizers: Optimizer, name: str = "loss") -> None:
        """Zero the gradients, backpropagate, clip, and step these optimisers or all. Logs train/<name>."""
        self.metrics[name] = self._descent.minimize(loss, optimizers)

    def distribution(self, observations: Observations, masks: Tensor | None = None) -> Distribution:
        """`policy` among the allowed actions, with one `log_prob` for each row."""
        result = self.policy(observations)
        if not isinstance(result, Distribution):
            raise InputError(f"{self.settings.name}.policy returns a tensor, so it has no distribution.")
        if not isinstance(result, Categorical):
            return result if result.event_shape else Independent(result, 1, validate_args=False)
        if masks is None or not self.context.spaces.actions.mask_width:
            return result
        return Categorical(logits=result.logits.masked_fill(~masks, _FORBIDDEN_LOGIT), validate_args=False)

    @property
    def reward_unit(self) -> float:
        """The task's reward that counts as 1 in a batch's rewards and values."""
        return self.scale.unit

    # Building.

    def assemble(self, base: type) -> None:
        """Run the user's `build`, and take charge of what it assigned. `base` is the class they extend."""
        self._require_methods(base)
        self.assigned = assigned = Assigned(self)
        assigned.inherited |= {"assigned", "caution", "policy_kind", "_descent"}
        before = dict(vars(self))
        with self._own_randomness(int(self.context.generator("modules").integers(2**63))):
            self.build()
        reserved = (assigned.inherited | set(dir(base))) - _FREE_NAMES
        for name, value in vars(self).items():
            if name in reserved and value is not before.get(name, ...):
                raise InputError(
                    f"{self.settings.name}.build assigns self.{name}, which its base uses. Rename it."
                )
        assigned.finish_building(self.device)
        self.policy_parts += ("assigned.weights",)
        self.learning_parts += ("assigned.progress",)
        self._descent = Descent(assigned.of_type(Optimizer), assigned.parameters(), self.settings)
        if "lr" in self.settings.model_fields_set and not self._descent.scheduled:
            self.caution = "agent.lr has no effect, since each optimiser was given a rate of its own."
        targets = [target for target, _ in self._targets]
        self._own_modules = [
            module.eval()
            for module in assigned.of_type(nn.Module).values()
            if not (getattr(module, "is_built_in", False) or module in targets)
        ]
        with self.answering():
            self.check_outputs()

    def _require_methods(self, base: type) -> None:
        name, own = self.settings.name, type(self)
        if own.loss is TorchAgent.loss and own.train_on is TorchAgent.train_on:
            raise InputError(f"{name} must define loss(self, batch), or train_on(self, batch).")
        for method, theirs in inspect.getmembers(base, inspect.isfunction):
            if (ours := getattr(own, method)) is not theirs and method[0] != "_":
                wanted = inspect.signature(theirs).parameters
                interface = f"Its base calls {method}({', '.join(wanted)})."
                require_signature(ours, (None,) * len(wanted), f"{name}.{method}", interface)

    def blank(self, rows: int) -> Observations:
        return self.decoded(self.inputs(Transition(self.context.spaces, rows).observations))

    def check_outputs(self) -> None:
        for rows in (3, 1):
            result, actions = self.policy(self.blank(rows)), self.context.spaces.actions
            self.policy_kind = checked_kind(result, rows, actions, self.policy_kinds, self.settings.name)

    def start_from(self, source: Agent) -> None:
        """Modules and tensors of the same name are copied, and target copies begin equal to their sources."""
        theirs = source.assigned.of_type(nn.Module, Tensor) if isinstance(source, TorchAgent) else {}
        ours = self.assigned.of_type(nn.Module, Tensor)
        if not isinstance(source, TorchAgent) or next(iter(ours)) not in theirs:
            raise DamagedFile(f"it has no module named {next(iter(ours))}")
        for name in ours.keys() & theirs.keys():
            mine, other = (
                Tensors({name: part}) if isinstance(part, Tensor) else TorchPart(part)
                for part in (ours[name], theirs[name])
            )
            mine.restore(other.state())
        for target, followed in self._targets:
            target.load_state_dict(followed.state_dict())
        self.inputs.restore(source.inputs.state())
        self.scale.restore(source.scale.state())
        self.warming_up = True

    # Tensors from rows.

    def tensor(self, array: np.ndarray, dtype: type | None = None) -> Tensor:
        tensor = torch.from_numpy(array if dtype is None else array.astype(dtype))
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def decoded(self, inputs: np.ndarray) -> Observations:
        return joined(*split_inputs(self.input_layout, self.tensor(inputs), bool(self._own_modules)))

    def action_tensor(self, actions: np.ndarray) -> Tensor:
        return self.tensor(actions) if self._sampler else self.tensor(actions[:, 0], np.int64)

    def mask_tensor(self, masks: np.ndarray) -> Tensor:
        return self.tensor(masks if masks.size else np.ones((len(masks), self.num_actions), bool))

    # Learning.

    def _set_mode(self, training: bool) -> None:
        if self._own_modules and training != self._is_training:
            self._is_training = training
            for module in self._own_modules:
                module.train(training)
            for target, _ in self._targets:  # it may lie within one of those
                target.eval()

    def take_update(self, batch: Any) -> None:
        self._set_mode(True)
        self._descent.set_lr(self.lr())
        checks = nullcontext() if self._has_trained else NoCrossedRows(self.settings.name, len(batch.actions))
        with torch.enable_grad(), checks:
            self.train_on(batch)
        self._has_trained = True
        self.updates += 1

    # Acting.

    @contextmanager
    def _own_randomness(self, seed: int) -> Iterator[None]:
        devices = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type):
            (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
            yield

    @contextmanager
    def answering(self, rng: np.random.Generator | None = None) -> Iterator[None]:
        """For questions from outside training, which must not disturb it even if `policy` draws numbers."""
        self._set_mode(False)
        with torch.no_grad(), self._own_randomness(int(rng.integers(2**63)) if rng else 0):
            yield

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        self._set_mode(False)
        with torch.no_grad():
            return np.ascontiguousarray(as_rows(self.policy(self.decoded(inputs))).numpy(force=True))

    def answer(self, observations: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        with self.answering(rng):
            return self.outputs(self.inputs(observations))

    def pick(self, outputs: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Sampled actions, or the likeliest if `rng` is None."""
        actions = (self._sampler or self._softmax).sample(outputs, masks, rng)
        return np.tanh(actions) if self.policy_kind is Kind.SQUASHED else actions

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.pick(self.answer(observations, rng), masks, rng)

    def probabilities(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.policy_kind is not Kind.CATEGORICAL:
            raise self.no_answer("action probabilities", f"its policy is {self.policy_kind.value}")
        return self._softmax.probabilities(self.answer(observations), masks)
