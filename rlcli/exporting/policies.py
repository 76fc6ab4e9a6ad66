"""Each built-in agent's answers in ONNX: its greedy action, and what it has of values and probabilities."""

import numpy as np
import onnx

from rlcli.agents.base import Agent
from rlcli.agents.critic import Critic
from rlcli.agents.dqn import DQN
from rlcli.agents.linear_vfa import LinearVFA
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent
from rlcli.errors import InputError
from rlcli.exporting.functions import Observed, network
from rlcli.exporting.graph import Graph, Tensor, side_by_side
from rlcli.exporting.linear import linear
from rlcli.spaces import Actions

Answers = dict[str, Tensor]  # "action", and the names of `Policy`'s other methods


def _allowed(scores: Tensor, observed: Observed, dtype: type) -> Tensor:
    return observed.mask.op("Where", scores, dtype(-np.inf)) if observed.mask else scores


def _greedy(q: Tensor, observed: Observed, actions: Actions) -> Answers:
    allowed = _allowed(q, observed, np.float64)
    action = allowed.op("ArgMax", axis=1) + int(actions.low[0])
    return {"action": action, "value": allowed.op("ReduceMax", axes=[1]), "q_values": q}


def _dqn(agent: DQN, observed: Observed) -> Answers:
    actions = agent.context.spaces.actions
    q = network(agent.online, observed.prepared(agent.inputs), observed.images)
    if agent.settings.dueling:
        advantages = q.columns(1, 1 + actions.count)
        q = q.columns(0, 1) + (advantages - advantages.op("ReduceMean", axes=[1]))
    return _greedy(q.cast(float) * agent.scale.unit, observed, actions)


def _linear(agent: LinearVFA, observed: Observed) -> Answers:
    outputs = linear(agent.function, observed)
    if agent.fixed:
        return {"value" if agent.settings.shape == "state" else "q_values": outputs}
    return _greedy(outputs, observed, agent.context.spaces.actions)


def _critic(agent: Critic, observed: Observed) -> Answers:
    outputs = (
        network(agent.critic, observed.prepared(agent.inputs), observed.images).cast(float) * agent.scale.unit
    )
    answers = {"value": outputs.columns(0, 1)}
    if agent.settings.critic == "q":
        answers["q_values"] = outputs.columns(1, agent.critic.architecture.outputs)
    return answers


def _policy_gradient(agent: PolicyGradientAgent, observed: Observed) -> Answers:
    actions, shared, numbers = (
        agent.context.spaces.actions,
        agent.shared_outputs,
        observed.prepared(agent.inputs),
    )
    outputs = network(agent.actor, numbers, observed.images)
    actor = outputs.columns(shared, shared + agent.policy.outputs)
    if actions.continuous:
        answers = {
            "action": (actor.cast(float) * actions.radius + actions.centre).clip(actions.low, actions.high)
        }
    else:
        logits, stops = _allowed(actor, observed, np.float32), np.cumsum(actions.choices)
        heads = [
            logits.columns(start, stop) for start, stop in zip(stops - actions.choices, stops, strict=True)
        ]
        answers = {
            "action": side_by_side([head.op("ArgMax", axis=1) for head in heads])
            + actions.low.astype(np.int64),
            "probabilities": side_by_side([head.op("Softmax") for head in heads]),
        }
    if agent.critic or shared:
        critic = network(agent.critic, numbers, observed.images) if agent.critic else outputs
        critic = critic.cast(float) * agent.scale.unit
        answers["value"] = critic.columns(0, 1)
        if getattr(agent.settings, "critic", None) == "q" and actions.kind == "Discrete":
            w = critic.columns(1, 1 + actions.count)
            centre = (w * answers["probabilities"].cast(float)).sum(1).reshape(1)
            answers["q_values"] = answers["value"] + w - centre
    return answers


def _answers(agent: Agent, observed: Observed) -> Answers:
    match agent:
        case DQN():
            return _dqn(agent, observed)
        case LinearVFA():
            return _linear(agent, observed)
        case Critic():
            return _critic(agent, observed)
        case PolicyGradientAgent():
            return _policy_gradient(agent, observed)
    raise InputError(
        f"{agent.settings.name} acts in Python code of its own, which rlcli cannot turn into ONNX. "
        "If it has a torch module, pass that, from rlcli.load(path, trust=True).agent, to torch.onnx.export."
    )


def model_of(agent: Agent) -> onnx.ModelProto:
    graph, spaces = Graph(), agent.context.spaces
    actions = spaces.actions
    for name, tensor in _answers(agent, Observed(graph, spaces)).items():
        if name == "action":
            graph.output(name, tensor, actions.dtype, actions.shape)
        else:
            graph.output(name, tensor, np.float32, [] if name == "value" else [actions.count])
    return graph.model()
