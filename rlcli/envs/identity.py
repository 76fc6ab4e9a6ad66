"""Digests of a user's code and data, which say whether two runs had the same task. Paths do not count."""

import ast
import inspect
import os
import re
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import gymnasium as gym
import xxhash

from rlcli.config import references, secrets
from rlcli.config.sources import arguments_in, named_parts
from rlcli.envs.inventory import own_classes, package_of
from rlcli.envs.layers import layers

Digests = dict[str, str]  # by the name of a file or a class

_OUTPUT = re.compile(r"(^|[\W_])(logs?|out|output|save|record|cache|video|tmp)($|[\W_])", re.IGNORECASE)
_DATA = re.compile("data|input", re.IGNORECASE)  # another folder may as well be a place to work in
_FILE_NAME = re.compile(r"[\w./\\ -]{1,200}\.[A-Za-z]\w{0,7}")
_MOST_FILES = 1000  # of one folder of data


def _without_docstrings(tree: ast.AST) -> str:
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    return ast.unparse(tree)


def _module_file(name: str, folders: list[Path]) -> Iterator[Path]:
    """The files that importing `name` would run, if it lies in one of `folders`."""
    search = list(map(str, folders))
    for part in filter(None, name.split(".")):
        if not (spec := PathFinder.find_spec(part, search)):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin)
        search = list(spec.submodule_search_locations or ())


def _named_in(tree: ast.AST, file: Path, home: Path) -> Iterator[Path]:
    """The neighbours that a file imports, and the data files whose names it spells out."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (found for alias in node.names for found in _module_file(alias.name, [home]))
        elif isinstance(node, ast.ImportFrom):
            base = [file.parents[node.level - 1]] if node.level else [home]
            yield from (
                f for alias in node.names for f in _module_file(f"{node.module or ''}.{alias.name}", base)
            )
        elif isinstance(node, ast.Constant) and _FILE_NAME.fullmatch(text := str(node.value)):
            yield from [] if _OUTPUT.search(text) else filter(os.path.isfile, [file.parent / text])


def _digests(roots: Iterable[tuple[Path, Path]], written_since: float) -> Digests:
    """Each root is a file or a folder of data, and the folder that its imports start from."""
    digests: Digests = {}
    waiting, seen = list(roots), set()
    for file, home in waiting:  # it grows
        if file in seen:
            continue
        seen.add(file)
        digest = xxhash.xxh3_64()
        with suppress(OSError, SyntaxError, ValueError):
            if file.suffix == ".py":
                digest.update(_without_docstrings(tree := ast.parse(file.read_bytes())).encode())
                waiting += [(found, home) for found in _named_in(tree, file, home)]
            else:
                inside = (
                    sorted(filter(Path.is_file, file.rglob("[!.]*")))[:_MOST_FILES]
                    if file.is_dir()
                    else [file]
                )
                if any(part.stat().st_mtime >= written_since for part in inside):
                    continue  # the environment writes it
                for part in inside:
                    with part.open("rb") as opened:
                        while block := opened.read(2**22):
                            digest.update(block)
            twin = digests.get(file.name, "")
            digests[file.name] = xxhash.xxh3_64_hexdigest(digest.digest() + twin.encode())
    return digests


def _is_installed(file: Path | str) -> bool:
    return Path(file).is_relative_to(sysconfig.get_path("stdlib")) or "site-packages" in Path(file).parts


def _code_roots(values: dict[str, Any], python_path: str | None) -> Iterator[tuple[Path, Path]]:
    for holder, key in named_parts(values):
        if references.is_reference(holder[key]):
            if (source := references.split(holder[key])[0]).endswith(".py"):
                yield (file := references.located(source)), file.parent
            elif python_path:
                home = references.located(python_path)
                yield from ((file, home) for file in _module_file(source, [home]))


def task_files(config: dict[str, Any], started: float) -> Digests:
    """Of the environment's code and data. A file written since `started` is its output, not its data."""
    values = {key: config.get(key) for key in ("env", "eval")}
    texts = ((str(key), os.path.expandvars(holder[key])) for holder, key in arguments_in(values))
    paths = (
        (key, references.located(text))
        for key, text in texts
        if references.is_absolute(text) or os.path.isfile(text)
    )
    data = [path for key, path in paths if not path.is_dir() or _DATA.search(key + path.name)]
    return _digests([*_code_roots(values, config["python_path"]), *((f, f.parent) for f in data)], started)


def agent_files(config: dict[str, Any]) -> Digests:
    return _digests(_code_roots({"agent": config["agent"]}, config["python_path"]), float("inf"))


def factory_digests(env: gym.Env) -> Digests:
    """Of an environment from Python: its classes' code, and the arguments that it keeps under their names."""
    digests = {}
    for layer in layers(env):
        if package_of(type(layer)) == "rlcli" or isinstance(
            layer, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker
        ):
            continue
        parts = []
        for kind in own_classes(layer):
            with suppress(OSError, TypeError, SyntaxError):  # a class typed at a prompt has no source
                if not _is_installed(inspect.getfile(kind)):
                    parts.append(_without_docstrings(ast.parse(textwrap.dedent(inspect.getsource(kind)))))
        given = dict(layer.spec.kwargs) if layer is env.unwrapped and layer.spec else {}
        with suppress(ValueError):
            held = vars(layer)
            given = {
                key: held.get(key, held.get(f"_{key}")) for key in inspect.signature(type(layer)).parameters
            } | given
        simple = {key: value for key, value in given.items() if isinstance(value, int | float | str)}
        parts.append(repr(sorted(secrets.hidden(simple).items())))
        digests[type(layer).__name__] = xxhash.xxh3_64_hexdigest(repr(parts).encode())
    return digests


def changes(before: Digests, now: Digests) -> list[str]:
    """The names of what differs. With no record of `before`, nothing is known to."""
    edited = [name for name, digest in now.items() if digest not in before.values()]
    return edited if before else []
