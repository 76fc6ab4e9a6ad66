"""The answers of a user's torch agent in ONNX: its `policy` and `critic` traced, then the way it acts."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from rlcli.exporting.actions import amounts
from rlcli.exporting.functions import Observed, _users_network
from rlcli.exporting.graph import Tensor
from rlcli.exporting.policies import Answers, _allowed, _choices, _epsilon_greedy, _greedy
from rlcli.torch_base.agent import TorchAgent
from rlcli.torch_base.networks import joined
from rlcli.torch_base.policies import Kind, as_rows
from rlcli.torch_base.rollout import RolloutAgent


class _Method(nn.Module):
    """A method of the agent as a module, which is what torch can trace."""

    def __init__(self, method: Callable[[Any], Any]) -> None:
        super().__init__()
        self._method = method

    def forward(self, numbers: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        return as_rows(self._method(joined(numbers, list(images))))


def _traced(agent: TorchAgent, method: Callable[[Any], Any], observed: Observed) -> Tensor:
    layout = agent.input_layout
    named = replace(layout, settings=layout.settings.model_copy(update={"name": agent.settings.name}))
    network = SimpleNamespace(architecture=named, module=SimpleNamespace(body=_Method(method)))
    with agent.answering():
        return _users_network(network, observed.prepared(agent.inputs), observed.images(agent.inputs))


def _box_action(agent: TorchAgent, outputs: Tensor, sampled: bool) -> Tensor:
    space, kind = agent.context.spaces.actions, agent.policy_kind
    action = outputs.columns(0, space.width)
    if sampled and kind is Kind.ACTIONS:
        action = action + action.op("RandomNormalLike") * np.float32(agent.settings.noise.at(agent.steps))
    elif sampled:
        spread = outputs.columns(space.width, 2 * space.width).op("Exp")
        action = action + action.op("RandomNormalLike") * spread
    return amounts(action.op("Tanh") if kind is Kind.SQUASHED else action, None, space)


def answers(agent: TorchAgent, observed: Observed, sampled: bool) -> Answers:
    agent = getattr(agent, "own", agent)
    for weight in agent.assigned.parameters():  # so that a trace takes each as a constant
        weight.requires_grad_(False)
    space, outputs = agent.context.spaces.actions, _traced(agent, agent.policy, observed)
    if agent.policy_kind is Kind.VALUES:
        found = _greedy(outputs.cast(float) * agent.scale.unit, observed, space)
        if sampled:
            epsilon = agent.settings.epsilon.at(agent.steps)
            found["action"] = _epsilon_greedy(found["q_values"], epsilon, observed, space)
    elif agent.policy_kind is Kind.CATEGORICAL:
        action, chances = _choices(_allowed(outputs, observed, np.float32), space, sampled)
        found = {"action": action, "probabilities": chances}
    else:
        found = {"action": _box_action(agent, outputs, sampled)}
    if isinstance(agent, RolloutAgent):
        found["value"] = _traced(agent, agent.critic, observed).cast(float) * agent.scale.unit
    return found
