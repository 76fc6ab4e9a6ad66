"""Choosing the engine, the device and the number of threads for a job."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rlcli.config.schema import AgentSettings, Hardware
from rlcli.engines.architecture import Architecture, convolutions
from rlcli.engines.base import Approximator
from rlcli.engines.compiled.network import CompiledMLP
from rlcli.errors import InputError
from rlcli.spaces import Spaces

# Multiply-adds in one batch's forward pass, beyond which...
_WORK_FOR_A_THREAD = 3e6  # ...each further thread pays for its hand-overs
_WORK_FOR_A_GPU = 5e7  # ...a GPU pays for its transfers and launches
_MOST_THREADS = 8


@dataclass(frozen=True)
class Backend:
    engine: str
    device: str
    threads: int
    reason: str

    def make_network(self, architecture: Architecture, rng: np.random.Generator | None) -> Approximator:
        if self.engine == "compiled":
            return CompiledMLP(architecture, rng)
        from rlcli.engines.torch.network import TorchNetwork

        return TorchNetwork(architecture, rng, self.device)

    @contextmanager
    def limited_threads(self) -> Iterator[None]:
        """Fix the thread counts, on which the order of sums and so the last bits of a result depend."""
        global _pools
        if _pools is None:
            _pools = ThreadpoolController().select(user_api="blas")
        with _pools.limit(limits=self.threads if self.engine == "compiled" else 1):
            if self.engine == "compiled":
                yield
                return
            import torch

            before = torch.get_num_threads()
            torch.set_num_threads(self.threads)
            try:
                yield
            finally:
                torch.set_num_threads(before)


_pools: ThreadpoolController | None = None  # finding the libraries is slow, and they never change


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _require_device(device: str) -> None:
    import torch

    kind, _, index = device.partition(":")
    found = torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())
    if int(index or 0) >= found:
        raise InputError(
            f"device is {device}, but torch {torch.__version__} finds {found} {kind.upper()} devices here. "
            "Use device=cpu or device=auto, or install a build of torch for your GPU."
        )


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
        _require_device(device)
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
        threads = (
            max(1, min(int(work / _WORK_FOR_A_THREAD) + 1, usable_cores(), _MOST_THREADS))
            if device == "cpu"
            else 1
        )
    return Backend(engine, device, threads, reason)
