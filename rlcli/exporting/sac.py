"""SAC's actor in ONNX. The critics stay behind, since acting has no use for them."""

from rlcli.agents.sac import SAC
from rlcli.agents.shared.squashed import LEAST_LOG_STD, MOST_LOG_STD
from rlcli.exporting.actions import amounts
from rlcli.exporting.functions import Observed, network
from rlcli.exporting.graph import Tensor


def answers(agent: SAC, observed: Observed, sampled: bool) -> dict[str, Tensor]:
    actions = agent.context.spaces.actions
    outputs = network(agent.actor, observed.prepared(agent.inputs), observed.images(agent.inputs))
    unbounded = outputs.columns(0, actions.width)
    if sampled:
        log_std = outputs.columns(actions.width, 2 * actions.width).clip(LEAST_LOG_STD, MOST_LOG_STD)
        unbounded = unbounded + log_std.op("Exp") * unbounded.op("RandomNormalLike")
    return {"action": amounts(unbounded.op("Tanh"), None, actions)}
