"""How rlcli compiles its numerical loops with Numba.

A kernel may call only kernels of its own file, because Numba's cache misses an edit to a callee
elsewhere. Indexing is unchecked, and a bare Python literal would promote float32 to float64.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


class _QuickCache(FunctionCache):
    """Numba's disk cache, without starting the compiler (0.4 s) just to load finished code."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def _compiled(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if compiled is not function:  # it is, under NUMBA_DISABLE_JIT
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def rule(function: Function) -> Function:
    """Compile array expressions on first call, and keep the result on disk. Sums may be reordered."""
    return _compiled(function)


def kernel(function: Function) -> Function:
    """As `rule`, for index loops that allocate nothing, and so count no references on each call."""
    return _compiled(function, _nrt=False)


class CompileClock(event.TimingListener):
    """Announces the first compilation and adds up the time of all of them."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        super().__init__()
        self._announce: Callable[[str], None] | None = announce

    def on_start(self, started: event.Event) -> None:
        if self._announce:
            self._announce("Compiling for this machine. This happens once; later runs start at once.")
            self._announce = None
        super().on_start(started)

    @property
    def seconds(self) -> float:
        return self.duration if self.done else 0.0


@contextmanager
def timing_compilation(announce: Callable[[str], None]) -> Iterator[CompileClock]:
    with event.install_listener("numba:compile", clock := CompileClock(announce)):
        yield clock
