"""A network's forward and backward passes as CUDA graphs, one set for each batch size in regular use.

Warming up and capturing only compute outputs and gradients. They never update a weight.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

Pass = Callable[[Tensor], Tensor]

_CAPTURE_AFTER = 3  # uses of a batch size
_MOST_GRAPHS = 4  # of each kind, which bounds their memory when batch sizes vary


@contextmanager
def _capturing_on(device: torch.device) -> Iterator[None]:
    """Keep the graphs captured in the block apart from all others.

    torch has one capture stream for the process, on whichever GPU captured first (pytorch#87894).
    Graphs share their stream's cuBLAS workspace, which the first to be destroyed frees (pytorch#193402).
    With the workspaces cleared before and after, each graph takes one from its own memory.
    """
    gc.collect()  # an earlier run's graph, if collected during this capture, would break it
    before = torch.cuda.graph.default_capture_stream
    with torch.cuda.device(device):
        torch.cuda.graph.default_capture_stream = torch.cuda.Stream(device)
        torch._C._cuda_clearCublasWorkspaces()
        try:
            yield
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            torch.cuda.graph.default_capture_stream = before


class _Captured:
    """Runs eagerly until a batch size has recurred, and from a graph afterwards."""

    def __init__(self, eager: Pass, capture: Callable[[Tensor], Pass]) -> None:
        self._eager, self._capture = eager, capture
        self._graphs: dict[int, Pass] = {}
        self._uses: Counter[int] = Counter()

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = len(inputs)
        if rows not in self._graphs and len(self._graphs) < _MOST_GRAPHS:
            self._uses[rows] += 1
            if self._uses[rows] > _CAPTURE_AFTER:
                with _capturing_on(inputs.device):
                    self._graphs[rows] = self._capture(inputs.clone())
        return self._graphs.get(rows, self._eager)(inputs)


class Graphs:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.predict = _Captured(module.forward, self._capture_prediction)
        self.forward = _Captured(module.forward, self._capture_training)

    def _capture_prediction(self, static_inputs: Tensor) -> Pass:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            static_outputs: Tensor = self._module(static_inputs)

        def replay(inputs: Tensor) -> Tensor:
            static_inputs.copy_(inputs)
            graph.replay()
            return static_outputs

        return replay

    def _capture_training(self, static_inputs: Tensor) -> Pass:
        # make_graphed_callables causes this by warming up on a side stream. The gradients are unaffected.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream does not match")
        # A new container each time, because make_graphed_callables replaces its module's forward.
        graphed = torch.cuda.make_graphed_callables(nn.Sequential(self._module), (static_inputs,))
        return cast(Pass, graphed)
