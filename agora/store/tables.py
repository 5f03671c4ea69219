"""Reading Parquet files in which every block of ticks is one row group."""

import functools
import io
from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from agora.store.parts import Part

Tables: TypeAlias = dict[str, pa.Table]

SMALL_FILE = 1 << 20
"""Up to this size a file is checked whole when opened. Beyond it, its footer and each page are."""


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
            else _Ranges(part, file_name, size) as file
        ):
            reader = pq.ParquetFile(
                file, metadata=footer, page_checksum_verification=True, pre_buffer=not folder.local
            )
            return reader.read_row_groups(blocks, columns, use_threads=False)
    except (OSError, pa.ArrowException, IndexError) as error:
        raise part.damaged(file_name, str(error).strip()) from None


class _Ranges(io.RawIOBase):
    """A remote file that fetches only what is asked for, where fsspec's would read ahead."""

    def __init__(self, part: Part, name: str, size: int) -> None:
        self._part, self._name, self._size, self._position = part, name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._part.fetch(self._name, self._position, self._size if size < 0 else size)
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
