"""Each built-in agent's answers in ONNX: its action, and what it has of values and probabilities."""

import numpy as np
import onnx

from rlcli.agents.base import Agent
from rlcli.agents.critic import Critic
from rlcli.agents.dqn import DQN
from rlcli.agents.linear_vfa import LinearVFA
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent
from rlcli.config import references
from rlcli.errors import InputError
from rlcli.exporting.actions import amounts, output_action
from rlcli.exporting.functions import Observed, network
from rlcli.exporting.graph import Graph, Tensor, side_by_side
from rlcli.exporting.linear import linear
from rlcli.exporting.memory import NEXT_STATE, remembering
from rlcli.spaces import Actions

Answers = dict[str, Tensor]  # "action", and the names of `Policy`'s other methods


def _allowed(scores: Tensor, observed: Observed, dtype: type) -> Tensor:
    return observed.mask.op("Where", scores, dtype(-np.inf)) if observed.mask else scores


def _greedy(q: Tensor, observed: Observed, actions: Actions) -> Answers:
    allowed = _allowed(q, observed, np.float64)
    action = allowed.op("ArgMax", axis=1) + int(actions.low[0])
    return {"action": action, "value": allowed.op("ReduceMax", axes=[1]), "q_values": q}


def _draw(chances: Tensor) -> Tensor:
    """A column of indices drawn by these chances. Of exponential clocks with those rates, the first rings."""
    waits = chances.op("RandomUniformLike", low=1e-30, high=1 - 1e-7).op("Log").op("Neg")
    return (chances / waits).op("ArgMax", axis=1)


def _choices(logits: Tensor, actions: Actions, sampled: bool) -> tuple[Tensor, Tensor]:
    """The choices made, and the chance of every choice. A masked one's logit is minus infinity."""
    stops = np.cumsum(actions.choices)
    heads = [logits.columns(start, stop) for start, stop in zip(stops - actions.choices, stops, strict=True)]
    chances = [head.op("Softmax") for head in heads]
    taken = [_draw(head) for head in chances] if sampled else [head.op("ArgMax", axis=1) for head in heads]
    return side_by_side(taken).cast(float) + actions.low[: len(heads)], side_by_side(chances)


def _epsilon_greedy(q: Tensor, epsilon: float, observed: Observed, actions: Actions) -> Tensor:
    def uniform(flags: Tensor) -> Tensor:
        return flags.cast("f4") / flags.cast("f4").sum(1).reshape(1)

    allowed = _allowed(q, observed, np.float64)
    best, legal = allowed.op("Equal", allowed.op("ReduceMax", axes=[1])), allowed.op("Greater", -np.inf)
    chances = uniform(legal) * np.float32(epsilon) + uniform(best) * np.float32(1 - epsilon)
    return _draw(chances) + int(actions.low[0])


def _dqn(agent: DQN, observed: Observed) -> Answers:
    actions = agent.context.spaces.actions
    q = network(agent.online, observed.prepared(agent.inputs), observed.images(agent.inputs))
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
        network(agent.critic, observed.prepared(agent.inputs), observed.images(agent.inputs)).cast(float)
        * agent.scale.unit
    )
    answers = {"value": outputs.columns(0, 1)}
    if agent.settings.critic == "q":
        answers["q_values"] = outputs.columns(1, agent.critic.architecture.outputs)
    return answers


def _policy_gradient(agent: PolicyGradientAgent, observed: Observed, sampled: bool) -> Answers:
    actions, shared = agent.context.spaces.actions, agent.shared_outputs
    numbers, images = observed.prepared(agent.inputs), observed.images(agent.inputs)
    means, taken, answers = shared + actions.count, [], {}
    if agent.recurrence:
        networks, answers[NEXT_STATE] = remembering(agent.recurrence, numbers, images)
    else:
        networks = [network(each, numbers, images) for each in (agent.actor, agent.critic) if each]
    outputs, critic = networks[0], networks[-1]
    if actions.count:
        logits = _allowed(outputs.columns(shared, means), observed, np.float32)
        made, answers["probabilities"] = _choices(logits, actions, sampled)
        taken.append(made)
    if actions.amounts:
        spread = None
        if sampled:
            spread = agent.initial_std * np.exp(agent.actor.weights.state()["named"]["constants"])
        taken.append(amounts(outputs.columns(means, means + actions.amounts), spread, actions))
    answers = {"action": side_by_side(taken), **answers}
    if agent.critic or shared:
        critic = critic.cast(float) * agent.scale.unit
        answers["value"] = critic.columns(0, 1)
        if getattr(agent.settings, "critic", None) == "q" and actions.kind == "Discrete":
            w = critic.columns(1, 1 + actions.count)
            centre = (w * answers["probabilities"].cast(float)).sum(1).reshape(1)
            answers["q_values"] = answers["value"] + w - centre
    return answers


def _answers(agent: Agent, observed: Observed, sampled: bool) -> Answers:
    if exporter := getattr(agent, "exported_by", None):  # module:function, imported only now
        answers: Answers = references.load(exporter)(agent, observed, sampled)
        return answers
    match agent:
        case DQN() | LinearVFA():
            answers = _dqn(agent, observed) if isinstance(agent, DQN) else _linear(agent, observed)
            if sampled and "action" in answers:
                epsilon, actions = agent.epsilon(agent.steps), agent.context.spaces.actions
                answers["action"] = _epsilon_greedy(answers["q_values"], epsilon, observed, actions)
            return answers
        case Critic():
            return _critic(agent, observed)
        case PolicyGradientAgent():
            return _policy_gradient(agent, observed, sampled)
    raise InputError(
        f"{agent.settings.name} acts in Python code of its own, which rlcli cannot turn into ONNX. "
        "If it has a torch module, pass that, from rlcli.load(path, trust=True).agent, to torch.onnx.export."
    )


def model_of(agent: Agent, sampled: bool) -> onnx.ModelProto:
    """Its `action` is drawn if `sampled`, and otherwise greedy."""
    graph, spaces = Graph(), agent.context.spaces
    actions = spaces.actions
    for name, tensor in _answers(agent, Observed(graph, spaces), sampled).items():
        if name == "action":
            output_action(tensor, actions)
        elif name == NEXT_STATE:
            graph.output(name, tensor, np.float32, agent.start_state(1).shape[1:])
        else:
            graph.output(name, tensor, np.float32, [] if name == "value" else [actions.count])
    return graph.model()
