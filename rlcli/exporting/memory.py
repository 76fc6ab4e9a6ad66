"""Networks with memory in ONNX. The graph takes one step: it is given the state, and returns the next."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from rlcli.agents.shared.memory import Memory
from rlcli.exporting.functions import built_in_network, network
from rlcli.exporting.graph import Tensor, side_by_side

STATE, NEXT_STATE = "state", "next_state"


def remembering(memory: Memory, numbers: list[Tensor], images: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The outputs of each network, and the next state."""
    state = (numbers or images)[0].graph.input(STATE, np.float32, [memory.width])
    outputs, after = zip(*(_step(each, state, numbers, images) for each in memory.networks), strict=True)
    return list(outputs), side_by_side(after[::-1])


def _step(
    recurrent: Any, state: Tensor, numbers: list[Tensor], images: list[Tensor]
) -> tuple[Tensor, Tensor]:
    architecture, weights = recurrent.architecture, recurrent.weights.state()["named"]
    width = architecture.memory
    h = state.columns(-architecture.states_from_end, 2**31).columns(0, width)
    if architecture.settings.is_custom:
        encoder: Any = SimpleNamespace(
            architecture=architecture.encoder, module=recurrent.module.body.encoder
        )
        x = network(encoder, numbers, images)
    else:
        own = {name.removeprefix("encoder."): w for name, w in weights.items() if name.startswith("encoder.")}
        x = built_in_network(architecture.encoder, own, numbers, images)
    u = h.op("Gemm", weights["memory.weight"], weights["memory.bias"])
    (x_r, x_z, x_n), (u_r, u_z, u_n) = (
        [v.columns(i * width, (i + 1) * width) for i in range(3)] for v in (x, u)
    )
    r, z = (x_r + u_r).op("Sigmoid"), (x_z + u_z).op("Sigmoid")
    n = (x_n + r * u_n).op("Tanh")
    after = n + z * (h - n)
    return built_in_network(architecture.head, weights, [after, *numbers], []), after
