"""Tables for other programs to read: CSV, and Parquet with its extra."""

import csv
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from rlcli import text
from rlcli.errors import InputError, import_extra
from rlcli.store.outputs import writing

Columns = dict[str, list[Any]]  # of equal length; a cell is a bool, an int, a float, a str or None

_WIDENING = (bool, int, float, str)  # a column takes the last of these that it holds


def csv_cell(value: object) -> object:
    """Numbers stay numbers. Text that a spreadsheet would run as a formula gets a leading quote."""
    if value is None or type(value) in (int, float):
        return value
    shown = text.setting(value)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def write_csv(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)  # quoted, text cannot split at a semicolon


class Table:
    """It waits on disk, chunk by chunk, since a column may first appear in the last row."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._chunks = spool, 0
        self._kinds: dict[str, type] = {}

    def add(self, columns: Columns) -> None:
        for name, cells in columns.items():
            seen = {self._kinds.get(name, bool), *map(type, cells)}
            self._kinds[name] = next(kind for kind in reversed(_WIDENING) if kind in seen)
        pickle.dump(columns, self._spool)
        self._chunks += 1

    def _read(self) -> Iterator[Columns]:
        """Each chunk with every column, and each column of one type."""
        self._spool.seek(0)
        for _ in range(self._chunks):
            chunk = pickle.load(self._spool)
            blank = [None] * len(next(iter(chunk.values())))
            yield {
                name: [cell if cell is None else kind(cell) for cell in chunk.get(name, blank)]
                for name, kind in self._kinds.items()
            }

    def save_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, [map(csv_cell, self._kinds)])
            for chunk in self._read():
                safe = (map(csv_cell, c) if self._kinds[name] is str else c for name, c in chunk.items())
                write_csv(file, zip(*safe, strict=True))

    def save_parquet(self, path: Path) -> None:
        import pyarrow
        from pyarrow import parquet

        types = dict(zip(_WIDENING, ("bool", "int64", "float64", "string"), strict=True))
        schema = pyarrow.schema([(name, types[kind]) for name, kind in self._kinds.items()])
        with path.open("wb") as file, parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for chunk in self._read():
                writer.write_table(pyarrow.table(chunk, schema))


@contextmanager
def writing_table(path: Path) -> Iterator[Table]:
    """Yield a table to add to, which becomes `path` if all goes well."""
    if (kind := path.suffix.lower()) not in (".csv", ".parquet"):
        raise InputError(f"Cannot save a table as {path}. End its name with .csv or .parquet.")
    if kind == ".parquet":
        import_extra("pyarrow", "parquet", "A .parquet file")
    with writing(path) as partial, TemporaryFile(dir=partial.parent) as spool:
        yield (table := Table(spool))
        table.save_csv(partial) if kind == ".csv" else table.save_parquet(partial)
