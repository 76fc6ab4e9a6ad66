"""Checkpoint files: a header and a nested state in one safetensors file, under a checksum.

The file's one metadata entry, `rlcli`, is JSON: {"checksum", "format", "header", "state"}. In `state`
a mapping whose key starts with $ stands for what JSON lacks, such as an array. The checksum is
XXH3-128 of the whole file with the checksum's own digits set to 0.
"""

import json
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from rlcli.errors import DamagedFile, InputError
from rlcli.state import Blocks, State
from rlcli.store import format_1
from rlcli.store.files import replacing
from rlcli.store.folder import FORMAT, check_format

SUFFIX = ".safetensors"
BLOCK_BYTES = 2**23

_BLANK = b"0" * 32
_CHECKSUM = re.compile(rb'\\"checksum\\": \\"([0-9a-f]{32})')


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: dict[str, Any]
    state: State
    blocks: frozenset[str] = frozenset()  # the files in blocks/ that it needs


def block_folder(path: Path) -> Path:
    return path.parent / "blocks"


def _write(path: Path, *parts: bytes | memoryview) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(parts)


def _save_blocks(array: np.ndarray, folder: Path, whole: Set[str]) -> list[str]:
    """Files named by their contents, so that those known to be `whole` are not written again."""
    folder.mkdir(exist_ok=True)
    flat, names, length = array.reshape(-1), [], BLOCK_BYTES // array.itemsize
    for start in range(0, len(flat), length):
        piece = flat[start : start + length].view(np.uint8)
        names.append(name := xxhash.xxh3_128_hexdigest(piece.data))
        if name not in whole or not (folder / f"{name}{SUFFIX}").exists():
            _write(folder / f"{name}{SUFFIX}", safetensors.numpy.save({"bytes": piece}))
    return names


def _read_block(path: Path) -> np.ndarray:
    try:
        piece = safetensors.numpy.load_file(path)["bytes"]
        if xxhash.xxh3_128_hexdigest(piece.data) == path.stem:
            return piece
    except (OSError, SafetensorError, KeyError, TypeError):
        pass
    raise DamagedFile(f"{path}, a part of a resume state, is missing or altered.")


def save(
    path: Path, header: dict[str, Any], state: State, *, reuse: Set[str] | None = None
) -> frozenset[str]:
    """Write atomically. Given the blocks to `reuse`, large arrays go to blocks, whose names it returns."""
    tensors: dict[str, np.ndarray] = {}
    blocks: set[str] = set()

    def stow(value: Any, name: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: stow(part, f"{name}/{key}") for key, part in value.items()}
            return {"$items": stow([list(pair) for pair in value.items()], name)}
        if isinstance(value, list | tuple):
            parts = [stow(part, f"{name}/{index}") for index, part in enumerate(value)]
            return parts if isinstance(value, list) else {"$tuple": parts}
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise InputError(
                f"{name[1:]} is a {type(value).__name__}, which a checkpoint cannot hold. "
                "Use arrays of numbers, numbers, text, lists, tuples and mappings."
            )
        array = np.asarray(value, order="C")  # safetensors would scramble a strided view
        if reuse is not None and array.nbytes > BLOCK_BYTES:
            blocks.update(names := _save_blocks(array, block_folder(path), reuse | blocks))
            return {"$blocks": names, "shape": list(array.shape), "dtype": array.dtype.name}
        while name[1:] in tensors:  # a key with a slash in it can spell another's path
            name += "'"
        tensors[name[1:]] = array
        return {"$tensor": name[1:]}

    entry = {"checksum": _BLANK.decode(), "format": FORMAT, "header": header, "state": stow(state, "")}
    data = memoryview(safetensors.numpy.save(tensors, {"rlcli": json.dumps(entry)}))
    blank = _CHECKSUM.search(data)
    assert blank
    _write(path, data[: blank.start(1)], xxhash.xxh3_128_hexdigest(data).encode(), data[blank.end(1) :])
    return frozenset(blocks)


def _verified_entry(path: Path, data: bytes) -> dict[str, Any]:
    header_end = 8 + int.from_bytes(data[:8], "little")
    if not (found := _CHECKSUM.search(data, 0, 200)):
        if len(data) < 200 and (len(data) < 9 or data[8:9] == b"{") and header_end > len(data):
            raise DamagedFile(f"{path} is truncated: it has only {len(data)} bytes.")
        raise DamagedFile(f"{path} is not an rlcli checkpoint, or its header is damaged.")
    digest = xxhash.xxh3_128(data[: found.start(1)] + _BLANK)
    digest.update(memoryview(data)[found.end(1) :])
    whole = digest.hexdigest().encode() == found[1]
    try:
        layout = json.loads(data[8:header_end])
        entry = dict(json.loads(layout.pop("__metadata__")["rlcli"]))
        length = header_end + max((tensor["data_offsets"][1] for tensor in layout.values()), default=0)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        whole, entry, length = False, {}, header_end
    if not whole:
        cause = "it is truncated" if length > len(data) else "its checksum does not match its contents"
        if isinstance(version := entry.get("format"), int) and version > FORMAT:
            cause += f", or it has a newer format ({version}) than this rlcli reads ({FORMAT})"
        raise DamagedFile(f"{path} is damaged: {cause}.")
    check_format(entry.get("format"), path)
    return entry


def load(path: Path) -> Checkpoint:
    """Read and verify a checkpoint. Nothing that it names is imported."""
    try:
        with path.open("rb") as file:
            data = file.read(200)
            data += file.read() if _CHECKSUM.search(data) else b""  # a foreign file may be huge
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    entry = _verified_entry(path, data)
    blocks: set[str] = set()

    def unstow(value: Any) -> Any:
        if isinstance(value, list):
            return [unstow(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "$tensor" in value:
            return tensors[value["$tensor"]]
        if "$items" in value:
            return dict(unstow(value["$items"]))
        if "$tuple" in value:
            return tuple(unstow(value["$tuple"]))
        if "$bytes" in value:
            return bytes.fromhex(value["$bytes"])
        if "$blocks" not in value:
            return {key: unstow(part) for key, part in value.items()}
        names, dtype = [bytes.fromhex(name).hex() for name in value["$blocks"]], np.dtype(value["dtype"])
        blocks.update(names)

        def pieces() -> Iterator[np.ndarray]:
            return (_read_block(block_folder(path) / f"{name}{SUFFIX}").view(dtype) for name in names)

        if sum(map(len, pieces())) != np.prod(value["shape"]):
            raise ValueError("its blocks do not add up")
        return Blocks(tuple(value["shape"]), dtype, pieces)

    try:
        tensors = safetensors.numpy.load(data)
        state = dict(unstow(entry["state"]))
        if entry["format"] == 1:
            format_1.migrate(entry["header"], state)
        return Checkpoint(path, dict(entry["header"]), state, frozenset(blocks))
    except DamagedFile:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path} is not a valid rlcli checkpoint: {error!r}") from None
