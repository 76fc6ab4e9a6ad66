"""Names that point at a user's code: `path/to/file.py:Name` and `module:Name`."""

import inspect
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from rlcli.errors import InputError, suggest


def is_reference(name: object) -> bool:
    return isinstance(name, str) and (":" in name or name.endswith(".py"))


def split(reference: str) -> tuple[str, str]:
    """The file or module, and the name within it."""
    if reference.endswith(".py"):
        raise InputError(f"'{reference}' needs the name of a class in it, as in {reference}:MyClass.")
    source, _, name = reference.rpartition(":")
    return source, name


def anchor(reference: str, folders: list[Path]) -> tuple[str, Path | None]:
    """The reference with its file made absolute, and which of `folders` holds its module, if any."""
    source, name = split(reference)
    if source.endswith(".py"):
        candidates = [(folder / Path(source).expanduser()).resolve() for folder in folders]
        return f"{next(filter(Path.is_file, candidates), candidates[0])}:{name}", None
    package = source.partition(".")[0]
    return reference, next((f.resolve() for f in folders if PathFinder.find_spec(package, [str(f)])), None)


def search_in(folder: Path | str) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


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
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Paths are relative to the config file.")
    # The name follows the contents, so an edit takes effect in a long-lived process such as a notebook.
    code = path.read_bytes()
    name = f"{path.stem.replace('.', '_')}_{xxhash.xxh32_hexdigest(bytes(path) + code)}"
    if name not in sys.modules:
        search_in(path.parent)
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
