"""Which devices torch can really use here, and its threads."""

import ctypes
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import torch
from threadpoolctl import ThreadpoolController

from rlcli.errors import InputError


def _fault_of(device: str) -> str | None:
    """Why `device` cannot compute. torch counts a card even if it was built without kernels for it."""
    kind, _, index = device.partition(":")
    found = torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())
    if int(index or 0) >= found:
        return f"finds {found} {kind.upper()} devices here"
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return f"cannot compute on it ({str(error).splitlines()[0]})"
    return None


def best_device() -> str:
    """Never MPS, where the built-in CNN's layout is reported to be slow and its strided weights wrong."""
    return "cpu" if _fault_of("cuda") else "cuda"


def require_device(device: str) -> None:
    if fault := _fault_of(device):
        raise InputError(
            f"device is {device}, but torch {torch.__version__} {fault}. "
            "Use device=cpu or device=auto, or install a build of torch for your GPU."
        )


@contextmanager
def _short_spins() -> Iterator[None]:
    """Cut the spinning of idle threads in a host that loaded torch without `SHORT_SPINS`.

    GNU's OpenMP hardly spins while it has more threads than cores, so a team of them sleeps meanwhile.
    """
    with ThreadPoolExecutor(1) as owner:  # a team lasts as long as the thread that started it
        if hasattr(os, "sched_getaffinity") and not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ):
            for found in ThreadpoolController().select(prefix="libgomp").lib_controllers:
                gomp, team = ctypes.CDLL(found.filepath), len(os.sched_getaffinity(0)) + 1
                owner.submit(gomp.GOMP_parallel, gomp.omp_get_thread_num, None, team, 0).result()
        yield


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with _short_spins() if threads > 1 else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)
