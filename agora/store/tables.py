"""Parquet files in which every block of ticks is one row group."""

import functools
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from agora.store.drafts import Draft, Sink
from agora.store.folders import Folder
from agora.store.manifests import Part, digest_of

Tables: TypeAlias = dict[str, pa.Table]

SMALL_FILE = 1 << 20
"""Up to this size a file is checked whole when opened. Beyond it, its footer and each page are."""


class TablesWriter:
    """Writes blocks, adding the `episode` column. Every block has the same tables."""

    def __init__(self, draft: Draft) -> None:
        self.blocks = 0
        self._draft = draft
        self._writers: dict[str, tuple[pq.ParquetWriter, pa.NativeFile, Sink]] = {}

    def add(self, episode: str, tables: Tables) -> None:
        name_array = text_to_arrow([episode])
        for name, table in tables.items():
            ids = pa.DictionaryArray.from_arrays(to_arrow(np.zeros(len(table), "i4")), name_array)
            table = table.add_column(0, "episode", ids)
            if name not in self._writers:
                self._writers[name] = self._start(name, table.schema)
            self._writers[name][0].write_table(table, row_group_size=max(len(table), 1))
        self.blocks += 1

    def close(self) -> None:
        for writer, stream, sink in self._writers.values():
            stream.flush()
            sink.begin_tail()
            writer.close()
            stream.close()

    def _start(self, name: str, schema: pa.Schema) -> tuple[pq.ParquetWriter, pa.NativeFile, Sink]:
        sink = self._draft.create(f"{name}.parquet")
        stream = pa.BufferedOutputStream(pa.PythonFile(sink, mode="w"), 1 << 18)
        writer = pq.ParquetWriter(
            stream,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=["episode"],
            write_statistics=["episode"],
            write_page_checksum=True,
            write_batch_size=1 << 16,
            store_schema=False,
        )
        return writer, stream, sink


class TablesDigest:
    """A hash of columns' values, whatever their encoding and however they are cut into blocks."""

    def __init__(self) -> None:
        self._hashes: dict[str, xxhash.xxh3_128] = defaultdict(xxhash.xxh3_128)

    def add(self, name: str, values: np.ndarray) -> None:
        self._hashes[name].update(np.ascontiguousarray(values).data)

    def add_array(self, name: str, array: pa.Array) -> None:
        """Add what `values_to_arrow` made. Here the result does depend on the cut into blocks."""
        self._hashes[name].update(f"{array.type} {len(array)}".encode())
        for buffer in array.buffers():
            self._hashes[name].update(buffer or b"")

    def result(self) -> str:
        return digest_of({name: value.hexdigest() for name, value in self._hashes.items()})


def to_arrow(values: np.ndarray) -> pa.Array:
    """Numbers as an Arrow array. `pa.array` would import pandas, where that is installed."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def text_to_arrow(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def values_to_arrow(values: Sequence[Any], alias: str) -> pa.Array:
    """Plain values as an Arrow array of the named type, with None as null."""
    kind = pa.type_for_alias(alias)
    if alias == "null":
        return pa.nulls(len(values))
    valid = None
    if None in values:
        valid = _bits([value is not None for value in values])
        values = [("" if alias == "string" else 0) if item is None else item for item in values]
    if alias == "string":
        buffers = text_to_arrow(values).buffers()[1:]
    else:
        buffers = [_bits(values) if alias == "bool" else pa.py_buffer(np.array(values, alias))]
    return pa.Array.from_buffers(kind, len(values), [valid, *buffers])


def _bits(flags: Sequence[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))


def column_names(part: Part, name: str) -> list[str]:
    return _footer(part, f"{name}.parquet").schema.to_arrow_schema().names


def read_blocks(
    part: Part, name: str, blocks: Sequence[int], columns: Sequence[str] | None = None
) -> pa.Table:
    """Some row groups of a table, touching no others."""
    file_name = f"{name}.parquet"
    footer, folder = _footer(part, file_name), part.folder
    size = part.size(file_name)
    try:
        with (
            pa.OSFile(folder.path(file_name))
            if folder.local
            else _Ranges(folder, file_name, size) as file
        ):
            reader = pq.ParquetFile(
                file, metadata=footer, page_checksum_verification=True, pre_buffer=not folder.local
            )
            return reader.read_row_groups(blocks, columns, use_threads=False)
    except (OSError, pa.ArrowException, IndexError) as error:
        raise part.damaged(file_name, str(error).strip()) from None


class _Ranges(io.RawIOBase):
    """A remote file that fetches only what is asked for, where fsspec's would read ahead."""

    def __init__(self, folder: Folder, name: str, size: int) -> None:
        self._folder, self._name, self._size, self._position = folder, name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._folder.read(self._name, self._position, self._size if size < 0 else size)
        self._position += len(data)
        return data


def _footer(part: Part, file_name: str) -> pq.FileMetaData:
    return _read_footer(part, file_name, part.entry(file_name)["xxh3"])


@functools.lru_cache(maxsize=64)
def _read_footer(part: Part, file_name: str, checksum: str) -> pq.FileMetaData:
    try:
        read = part.read if part.size(file_name) <= SMALL_FILE else part.read_tail
        return pq.read_metadata(pa.BufferReader(b"PAR1" + read(file_name)))
    except (OSError, pa.ArrowException) as error:
        raise part.damaged(file_name, str(error).strip()) from None
