"""Names that point at a user's code: `path/to/file.py:Name` and `module:Name`."""

import inspect
import os
import pkgutil
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any

import xxhash

from rlcli.errors import InputError, suggest

SHIPPED = "RLCLI_SHIPPED"  # set on a cluster's worker, to the folder that holds copies of the caller's files
_PROJECTS: set[str] = set()  # the folders that users' code has come from


def is_reference(name: object) -> bool:
    return isinstance(name, str) and (":" in name or name.endswith(".py"))


def split(reference: str) -> tuple[str, str]:
    """The file or module, and the name within it."""
    if reference.endswith(".py"):
        raise InputError(f"'{reference}' needs the name of a class in it, as in {reference}:MyClass.")
    source, _, name = reference.rpartition(":")
    return source, name


def absolute(path: str | os.PathLike[str], folders: list[Path]) -> Path:
    """`path` made absolute in the first of `folders` that has it, or else in the very first."""
    if SHIPPED in os.environ and is_absolute(path):  # the sender has resolved it, in its own system's form
        return Path(path)
    try:
        candidates = [Path(os.path.realpath(folder / os.path.expanduser(path))) for folder in folders]
    except ValueError:
        raise InputError(f"{path!r} cannot be a path.") from None
    return next(filter(os.path.exists, candidates), candidates[0])


def anchor(reference: str, folders: list[Path]) -> tuple[str, Path | None]:
    """The reference with its file made absolute, and which of `folders` holds its module, if any."""
    source, name = split(reference)
    if source.endswith(".py"):
        return f"{absolute(source, folders)}:{name}", None
    if not (package := source.partition(".")[0]).isidentifier():
        return reference, None
    return reference, next((f.resolve() for f in folders if PathFinder.find_spec(package, [str(f)])), None)


def located(path: Path | str) -> Path:
    """Where a path that a config names is on this machine."""
    if not (root := os.environ.get(SHIPPED)) or not is_absolute(path):
        return Path(path)
    return Path(root, *(PureWindowsPath(path) if PureWindowsPath(path).drive else Path(path)).parts[1:])


def is_absolute(path: str | os.PathLike[str]) -> bool:
    """Here or on Windows, since a config may have come from there."""
    return os.path.isabs(path) or PureWindowsPath(path).is_absolute()


def search_in(folder: Path | str) -> None:
    """Make the modules in `folder` importable: after libraries, but before those of other projects."""
    folder = str(folder)
    _PROJECTS.add(folder)
    others = [entry for entry in sys.path if entry in _PROJECTS and entry != folder]
    if others and folder not in sys.path[: (first := sys.path.index(others[0]))]:
        sys.path[first:] = [folder, *(entry for entry in sys.path[first:] if entry != folder)]
    elif folder not in sys.path:
        sys.path.append(folder)
    for found in pkgutil.iter_modules([folder] if others else []):
        loaded = getattr(sys.modules.get(found.name), "__file__", None)
        namesakes = (PathFinder.find_spec(found.name, [other]) for other in others)
        if loaded and any(spec and spec.origin == loaded for spec in namesakes):
            for name in [name for name in sys.modules if name.partition(".")[0] == found.name]:
                del sys.modules[name]


def import_source(source: str) -> ModuleType:
    """Import a module by name, or a file by path. A file can import its neighbours."""
    if not source.endswith(".py"):
        if not all(part.isidentifier() for part in source.split(".")):
            raise InputError(f"'{source}' is neither a module's name nor a .py file.")
        try:
            return import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise
            raise InputError(f"No module '{source}' is installed or lies beside the config.") from None
    path = located(source)
    if not os.path.isfile(path):
        raise InputError(
            f"There is no file {path}. A config's paths are relative to it. If a run's code has moved, "
            "name its new place, as in env.id=FOLDER/file.py:Class, or correct the run's config.yaml."
        )
    # The name follows the contents, so an edit takes effect in a long-lived process such as a notebook.
    code = path.read_bytes()
    name = f"{path.stem.replace('.', '_')}_{xxhash.xxh32_hexdigest(bytes(path) + code)}"
    search_in(path.parent)
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec
        sys.modules[name] = module = module_from_spec(spec)
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def load(reference: str) -> Any:
    """The class or function that a reference names."""
    source, name = split(reference)
    module = import_source(source)
    if not callable(getattr(module, name, None)):
        defined = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f"{source} defines no class '{name}'. {suggest(name, defined)}")
    return getattr(module, name)


def require_signature(function: Any, arguments: tuple[Any, ...], name: str, interface: str) -> None:
    """Refuse a plug-in that cannot be called with `arguments`."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise InputError(f"{name} does not fit its interface: {error}. {interface}") from None
