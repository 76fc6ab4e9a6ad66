"""Choosing the engine, the device and the number of threads for a job."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rlcli.config.schema import AgentSettings, Hardware
from rlcli.engines.architecture import Architecture, convolutions
from rlcli.engines.base import Approximator
from rlcli.errors import InputError
from rlcli.spaces import Spaces

# Multiply-adds in one batch's forward pass, beyond which...
_WORK_FOR_A_THREAD = 3e6  # ...each further thread pays for its hand-overs
_WORK_FOR_A_GPU = 5e7  # ...a GPU pays for its transfers and launches
# A convolution's backward pass has its threads wait for each other by spinning, whatever OpenMP is
# told. Where a core is busy each wait lasts a time slice, so a CNN has one thread below this.
_WORK_FOR_A_THREADED_CNN = 1e8
_MOST_THREADS = 8

_allotment: ContextVar[tuple[str, int] | None] = ContextVar("allotment", default=None)


@dataclass(frozen=True)
class Backend:
    engine: str
    device: str
    threads: int
    reason: str

    def make_network(self, architecture: Architecture, rng: np.random.Generator | None) -> Approximator:
        if architecture.memory:
            return self._make_recurrent(architecture, rng)
        if self.engine == "compiled":
            from rlcli.engines.compiled.network import CompiledMLP

            return CompiledMLP(architecture, rng)
        from rlcli.engines.torch.network import TorchNetwork

        return TorchNetwork(architecture, rng, self.device)

    def _make_recurrent(self, architecture: Architecture, rng: np.random.Generator | None) -> Approximator:
        if self.engine == "compiled":
            from rlcli.engines.compiled.gru import CompiledGRU

            return CompiledGRU(architecture, rng)
        from rlcli.engines.torch.gru import TorchGRU

        return TorchGRU(architecture, rng, self.device)

    @contextmanager
    def limited_threads(self) -> Iterator[None]:
        """Fix the thread counts, on which the order of sums and so the last bits of a result depend."""
        in_torch: AbstractContextManager[None] = nullcontext()
        if self.engine == "compiled":
            import_module("rlcli.engines.compiled.blas")  # a limit reaches only the libraries already loaded
        else:
            from rlcli.engines.torch.hardware import torch_threads

            in_torch = torch_threads(self.threads)
        with _blas(len(sys.modules)).limit(limits=self.threads if self.engine == "compiled" else 1), in_torch:
            yield


@lru_cache(1)
def _blas(_modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import brings another."""
    return ThreadpoolController().select(user_api="blas")


def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


@contextmanager
def allotted(device: str, threads: int) -> Iterator[None]:
    """Within the block, `auto` takes what a cluster has set aside, not all that the machine has."""
    token = _allotment.set((device, threads))
    try:
        yield
    finally:
        _allotment.reset(token)


def _best_device() -> str:
    from rlcli.engines.torch.hardware import best_device

    return allotment[0] if (allotment := _allotment.get()) else best_device()


def _threads_for(work: float, images: bool) -> int:
    """By the work and the machine, never by the load: the last bits of a result depend on it."""
    useful = min(int(work / _WORK_FOR_A_THREAD) + 1, _MOST_THREADS)
    if useful == 1 or (images and work < _WORK_FOR_A_THREADED_CNN):
        return 1
    if allotment := _allotment.get():
        return min(useful, allotment[1])
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(useful, usable_cores(), (asked.isdecimal() and int(asked)) or useful)


def _work(agent: Any, copies: int, spaces: Spaces) -> float:
    if not (rows := agent.rows_per_update(copies)):
        return 0.0
    layout = spaces.observations
    inputs = layout.reals + layout.bytes + int(layout.classes.sum())
    per_row = float(Architecture(agent.network, inputs, spaces.actions.count or 1, tuple(layout.images)).size)
    for image in layout.images:  # the first convolution stands for them all
        filters, size, stride = convolutions(image)[0]
        per_row += 2 * image.size * filters * (size / stride) ** 2
    return per_row * rows


def choose_backend(
    agent: AgentSettings, engines: tuple[str, ...], spaces: Spaces, copies: int, wanted: Hardware
) -> Backend:
    """`engines` are those that the agent can run on."""
    engine, device, name = wanted.engine, wanted.device, agent.name
    work = _work(agent, copies, spaces)
    network = getattr(agent, "network", None)
    images = bool(spaces.observations.images)
    needs_torch = (
        f"{name} brings its own model" if "compiled" not in engines
        else "" if "torch" not in engines
        else "your own network is a torch module" if network and network.is_custom
        else "images need a CNN" if images
        else f"{device} was asked for" if device not in ("auto", "cpu")
        else ""
    )  # fmt: skip
    if device not in ("auto", "cpu"):
        from rlcli.engines.torch.hardware import require_device

        require_device(device)
    if "torch" not in engines and (engine == "torch" or device not in ("auto", "cpu")):
        raise InputError(
            f"{name} runs only on the compiled engine, on the CPU. Leave engine and device at auto."
        )
    if engine == "compiled" and needs_torch:
        raise InputError(f"engine is compiled, but {needs_torch}. Use engine=auto or engine=torch.")

    if device == "auto":
        wants_gpu = engine != "compiled" and "torch" in engines and (images or work > _WORK_FOR_A_GPU)
        device = _best_device() if wants_gpu else "cpu"
    if engine != "auto":
        reason = "as configured"
    elif needs_torch or device != "cpu":
        engine, reason = "torch", needs_torch or "a network this large is faster on a GPU"
    elif "torch" not in engines:
        engine, reason = "compiled", "linear features need no GPU"
    else:
        engine = "compiled"
        reason = "there is no GPU" if work > _WORK_FOR_A_GPU else "a network this small is fastest on the CPU"
    threads = wanted.threads
    if threads == "auto":
        threads = _threads_for(work, images) if device == "cpu" else 1
    return Backend(engine, device, threads, reason)
