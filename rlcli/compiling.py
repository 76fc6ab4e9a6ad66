"""How rlcli compiles its numerical loops with Numba.

A kernel may call only kernels of its own file, because Numba's cache misses an edit to a callee
elsewhere. Indexing is unchecked, and a bare Python literal would promote float32 to float64.

The private parts of Numba and SciPy that rlcli leans on, to start sooner, are all in this file.
"""

import ctypes
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from rlcli.processes import SHORT_SPINS, default_variables

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "forceinline": True,  # or a process that compiles would call other code than one that loads the cache
}


class _TemporaryPlace(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    """A folder of this user's among the temporary files, for a read-only package and no home."""

    def __init__(self, function: Any, file: str) -> None:
        self._py_file, self._lineno = file, function.__code__.co_firstlineno

    def get_cache_path(self) -> str:
        """The cache is code, so nobody else may be able to write to the folder, or to replace it."""
        if sys.platform == "win32":
            raise PermissionError("there are no owners to check")
        folder = Path(tempfile.gettempdir(), f"rlcli-cache-{os.getuid()}")
        above = folder.parent.stat()
        is_swappable = above.st_mode & 0o022 and not above.st_mode & stat.S_ISVTX
        if is_swappable or above.st_uid not in (0, os.getuid()):
            raise PermissionError(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
            raise PermissionError(folder)
        return str(folder / self.get_suitable_cache_subpath(self._py_file))


class _Places(caching.CompileResultCacheImpl):
    """Where the cache may be, best first. With no home, Numba would take `~` for a relative path."""

    _locator_classes: Any = [  # noqa: RUF012
        place
        for place in (*caching.CompileResultCacheImpl._locator_classes, _TemporaryPlace)
        if "UserWide" not in place.__name__ or os.path.isabs(os.path.expanduser("~"))
    ]


class _QuickCache(caching.FunctionCache):
    """Numba's disk cache, without starting the compiler (0.4 s) just to load finished code."""

    _impl_class: Any = _Places

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _guard_against_spurious_io_errors(self) -> Any:
        """A file that another process has open on Windows, or a full disk, only costs a compilation."""
        return suppress(OSError)


def _compiled(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if compiled is not function:  # it is, under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # with nowhere to keep it, each process compiles it
            compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def rule(function: Function) -> Function:
    """Compile array expressions on first call, and keep the result on disk. Sums may be reordered."""
    return _compiled(function)


def kernel(function: Function) -> Function:
    """As `rule`, for index loops that allocate nothing, and so count no references on each call."""
    return _compiled(function, _nrt=False)


def blas_address(routine: str) -> int:
    """Load `scipy.linalg.cython_blas` alone: the rest of `scipy.linalg` takes 0.3 s to import."""
    import scipy

    name = "scipy.linalg.cython_blas"
    if (module := sys.modules.get(name)) is None:
        spec = PathFinder.find_spec(name, [str(Path(scipy.__file__).parent / "linalg")])
        assert spec and spec.loader
        with default_variables(SHORT_SPINS):
            spec.loader.exec_module(module := module_from_spec(spec))
        sys.modules.pop(name, None)  # a later import must still bind it to its package
    capsule = ctypes.py_object(module.__pyx_capi__[routine])
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(address_of(capsule, name_of(capsule)))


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
