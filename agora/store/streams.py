"""Streams: Zarr v3 arrays over time, each in one shard file that is written as it grows.

A chunk is CHUNK_ROWS rows of one view. Handling the chunks here keeps memory flat for any length,
lets a dataset copy them undecoded, and makes a missing one an error where Zarr would give zeros.
"""

import functools
import json
import math
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import google_crc32c
import numpy as np
import xxhash
import zstandard

from agora.store.drafts import Draft
from agora.store.manifests import Json, Part, digest_of

CHUNK_ROWS = 16
LEVEL = 3
LARGEST_ROW = 1 << 26
"""Bytes in one view's row: a little more than an 8-bit RGB picture of 6144 x 3456."""

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CRC = {"name": "crc32c"}
# A window that spans the chunk finds scenery again in any earlier frame, and short matches are not
# worth their time: this is both faster and smaller than the plain level. Any zstd decodes it.
_FOR_INDICES = zstandard.ZstdCompressionParameters.from_level(
    LEVEL, window_log=23, hash_log=17, chain_log=12, min_match=7
)
# The same holds for another game's pictures: on ViZDoom's this is a third faster than the plain
# level, for about the same size.
_FOR_RECORDING = zstandard.ZstdCompressionParameters.from_level(
    1, window_log=23, hash_log=16, min_match=7
)
_JOBS, _JOB_BYTES = 3, 1 << 28
"""The most chunks of a stream, and bytes, that wait for a thread."""
_thread = threading.local()


@dataclass(frozen=True)
class Layout:
    """What a stream holds for each row and view."""

    shape: tuple[int, ...]
    dtype: str
    axes: tuple[str, ...]
    """Names of the view axis and of `shape`'s."""
    palette: bytes | None = None
    """256 RGB triples, if the values are indices."""

    def describe(self) -> Json:
        palette = xxhash.xxh3_64_hexdigest(self.palette) if self.palette else None
        return {"shape": list(self.shape), "dtype": self.dtype, "palette": palette}

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def picture_layout(size: tuple[int, int], palette: np.ndarray | None = None) -> Layout:
    width, height = size
    if palette is None:
        return Layout((height, width, 3), "uint8", ("view", "y", "x", "channel"))
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = palette
    return Layout((height, width), "uint8", ("view", "y", "x"), colours.tobytes())


class StreamWriter:
    """Episodes one after another, each starting on a chunk of its own."""

    _borrows = True
    """Whether a whole chunk is compressed where it lies, before `append` returns."""

    def __init__(self, draft: Draft, name: str, layout: Layout, views: int) -> None:
        self.layout, self._draft, self._name, self._views = layout, draft, name, views
        self._sink = draft.create(_shard_file(name, layout))
        self._places: list[list[tuple[int, int]]] = [[] for _ in range(views)]
        tuning = _FOR_INDICES if layout.palette else None
        self._compressor = zstandard.ZstdCompressor(LEVEL, compression_params=tuning)
        self._end = 0
        self._begin_episode()

    def append(self, view: int, rows: np.ndarray) -> None:
        assert rows.shape[1:] == self.layout.shape and rows.dtype == self.layout.dtype
        while len(rows):
            held = self._counts[view] % CHUNK_ROWS
            taken, rows = rows[: CHUNK_ROWS - held], rows[CHUNK_ROWS - held :]
            self._counts[view] += len(taken)
            if len(taken) == CHUNK_ROWS and self._borrows and taken.flags.c_contiguous:
                self._hashes[view].update(taken.data)
                self._compress(view, taken)
                continue
            if not held:
                self._waiting[view] = self._blank_chunk()
            copy = self._waiting[view][held : held + len(taken)]
            copy[:] = taken
            self._hashes[view].update(copy.data)
            if held + len(taken) == CHUNK_ROWS:
                self._compress(view, self._waiting.pop(view))

    def end_episode(self) -> Json:
        """Where the rows since the last call are, for the episode's record."""
        assert len(set(self._counts)) == 1, "every view needs the same number of rows"
        for view in sorted(self._waiting):
            self._waiting[view][self._counts[view] % CHUNK_ROWS :] = 0
            self._compress(view, self._waiting.pop(view))
        self._drain()
        digest = digest_of([self.layout.describe(), [view.hexdigest() for view in self._hashes]])
        return self._place(self._counts[0], digest)

    def copy_episode(self, source: "Stream", place: Json) -> Json:
        """Add an episode of another stream with the same layout, checked but not decoded."""
        first = place["row"] // CHUNK_ROWS
        for chunk in range(first, first + math.ceil(place["rows"] / CHUNK_ROWS)):
            for view in range(self._views):
                self._store(view, source.chunk(chunk, view))
        return self._place(place["rows"], place["digest"])

    def close(self) -> None:
        index = np.array(self._places, "<u8").transpose(1, 0, 2).tobytes()
        self._sink.write(index + _crc(index))
        self._sink.close()
        self._draft.put(f"{self._name}.zarr/zarr.json", json.dumps(self._metadata()).encode())

    def _begin_episode(self) -> None:
        self._first_row = len(self._places[0]) * CHUNK_ROWS
        self._counts = [0] * self._views
        self._hashes = [xxhash.xxh3_128() for _ in range(self._views)]
        self._waiting: dict[int, np.ndarray] = {}

    def _place(self, rows: int, digest: str) -> Json:
        place = {"row": self._first_row, "rows": rows, **self.layout.describe(), "digest": digest}
        self._end = self._first_row + rows
        self._begin_episode()
        return place

    def _blank_chunk(self) -> np.ndarray:
        return np.empty((CHUNK_ROWS, *self.layout.shape), self.layout.dtype)

    def _drain(self) -> None:
        """Store every chunk that is still being compressed."""

    def _compress(self, view: int, rows: np.ndarray) -> None:
        data = self._compressor.compress(rows.data.cast("B"))
        self._store(view, data + _crc(data))

    def _store(self, view: int, chunk: bytes) -> None:
        self._places[view].append((self._sink.size, len(chunk)))
        self._sink.write(chunk)

    def _metadata(self) -> Json:
        shape, palette = self.layout.shape, self.layout.palette
        zstd = {"name": "zstd", "configuration": {"level": LEVEL, "checksum": False}}
        sharding = {
            "chunk_shape": [CHUNK_ROWS, 1, *shape],
            "codecs": [_BYTES, zstd, _CRC],
            "index_codecs": [_BYTES, _CRC],
            "index_location": "end",
        }
        shard = [len(self._places[0]) * CHUNK_ROWS, self._views, *shape]
        colours = np.frombuffer(palette or b"", np.uint8).reshape(-1, 3).tolist()
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self._end, self._views, *shape],
            "data_type": self.layout.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": ["time", *self.layout.axes],
            "attributes": {"palette": colours} if palette else {},
        }


class ThreadedStreamWriter(StreamWriter):
    """Compresses on other threads, so that a game can go on meanwhile."""

    _borrows = False

    def __init__(self, draft: Draft, name: str, layout: Layout, views: int, pool: Executor) -> None:
        super().__init__(draft, name, layout, views)
        self._pool = pool
        self._jobs: deque[tuple[int, np.ndarray, Future[bytes]]] = deque()
        self._spare: list[np.ndarray] = []
        self._most_jobs = min(_JOBS, _JOB_BYTES // (CHUNK_ROWS * layout.row_bytes))

    def _blank_chunk(self) -> np.ndarray:
        self._drain(self._most_jobs)
        return self._spare.pop() if self._spare else super()._blank_chunk()

    def _drain(self, leave: int = 0) -> None:
        while self._jobs and (len(self._jobs) > leave or self._jobs[0][2].done()):
            view, rows, job = self._jobs.popleft()
            self._store(view, job.result())
            self._spare.append(rows)

    def _compress(self, view: int, rows: np.ndarray) -> None:
        self._jobs.append((view, rows, self._pool.submit(_compress_recorded, rows)))


def _compress_recorded(rows: np.ndarray) -> bytes:
    if not hasattr(_thread, "compressor"):
        _thread.compressor = zstandard.ZstdCompressor(compression_params=_FOR_RECORDING)
    data = _thread.compressor.compress(rows.data.cast("B"))
    return data + _crc(data)


class Stream:
    """Reads a stream by byte ranges. It holds no file open."""

    def __init__(self, part: Part, name: str) -> None:
        self._part, metadata_file = part, f"{name}.zarr/zarr.json"
        try:
            metadata = json.loads(part.read(metadata_file))
            rows, views, *shape = metadata["shape"]
            colours = metadata["attributes"].get("palette")
            self.palette = np.array(colours, np.uint8).reshape(256, 3) if colours else None
            self.layout = Layout(
                tuple(shape),
                np.dtype(metadata["data_type"]).name,
                tuple(metadata["dimension_names"][1:]),
                None if self.palette is None else self.palette.tobytes(),
            )
            plausible = min(rows, views, *shape) > 0 and self.layout.row_bytes <= LARGEST_ROW
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            plausible = False
        if not plausible:
            raise part.damaged(metadata_file, "it does not describe a stream")
        self.rows: int = rows
        self.views: int = views
        self._file = _shard_file(name, self.layout)
        self._size, length = part.size(self._file), 16 * math.ceil(rows / CHUNK_ROWS) * views + 4
        index = self._checked(self._size - length, length, "its index")
        self._index = np.frombuffer(index[:-4], "<u8").reshape(-1, views, 2)

    def chunk(self, number: int, view: int) -> bytes:
        """A chunk as stored, with its checksum."""
        if number >= len(self._index) or view >= self.views:
            raise self._part.damaged(self._file, f"it has no chunk {number} of view {view}")
        start, length = self._index[number, view].tolist()
        return self._checked(start, length, f"chunk {number} of view {view}")

    def pieces(self, view: int, start: int, stop: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Rows a chunk at a time, each with its place in the range, and valid until the next."""
        for number in range(
            start // CHUNK_ROWS, math.ceil(stop / CHUNK_ROWS) if stop > start else 0
        ):
            base = number * CHUNK_ROWS
            first, last = max(start, base), min(stop, base + CHUNK_ROWS)
            rows = self._decode(number, view, last - base)
            yield slice(first - start, last - start), rows[first - base :]

    def read(self, view: int, start: int, stop: int) -> np.ndarray:
        out = np.empty((stop - start, *self.layout.shape), self.layout.dtype)
        for where, rows in self.pieces(view, start, stop):
            out[where] = rows
        return out

    def _decode(self, number: int, view: int, rows: int) -> np.ndarray:
        """A chunk's first rows, in this thread's buffer. The rest is never decompressed."""
        size = rows * self.layout.row_bytes
        if not hasattr(_thread, "decompressor"):
            _thread.decompressor, _thread.buffer = zstandard.ZstdDecompressor(), np.empty(0, "u1")
        if len(_thread.buffer) < size:
            _thread.buffer = np.empty(CHUNK_ROWS * self.layout.row_bytes, np.uint8)
        buffer, data = _thread.buffer[:size], memoryview(self.chunk(number, view))[:-4]
        try:
            decoded = _thread.decompressor.stream_reader(data).readinto(buffer)
        except zstandard.ZstdError:
            decoded = 0
        if decoded != size:
            raise self._part.damaged(self._file, f"chunk {number} of view {view} does not decode")
        return buffer.view(self.layout.dtype).reshape(rows, *self.layout.shape)

    def _checked(self, start: int, length: int, what: str) -> bytes:
        if start < 0 or length < 4 or start + length > self._size:
            raise self._part.damaged(self._file, f"{what} is missing")
        data = self._part.folder.read(self._file, start, length)
        if len(data) != length or _crc(data[:-4]) != data[-4:]:
            raise self._part.damaged(self._file, f"the checksum of {what} does not match")
        return data


def open_stream(part: Part, name: str) -> Stream:
    """A stream, from a bounded cache. The key changes if the folder is written anew."""
    prefix = f"{name}.zarr/"
    checksums = tuple(
        entry["xxh3"] for file, entry in part.files.items() if file.startswith(prefix)
    )
    return _open_stream(part, name, checksums)


@functools.lru_cache(maxsize=512)
def _open_stream(part: Part, name: str, checksums: tuple[str, ...]) -> Stream:
    return Stream(part, name)


def _shard_file(name: str, layout: Layout) -> str:
    return f"{name}.zarr/c" + ".0" * (2 + len(layout.shape))


def _crc(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")
