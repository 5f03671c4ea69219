"""Episodes' ids, held in one array so that millions take little memory and survive a fork."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
import pyarrow as pa

MOST_EPISODES = 10_000_000
BATCH = 4096
"""Rows that are handled at once, wherever all of them would take too much memory."""

_LONGEST = 255
_PAD = b"\x01"
"""Comes before a shorter id, so that bytes sort by length first and 999999 precedes 1000000."""


class Ids(Sequence[str]):
    """Like a list of text. `|` and `-` treat it as a set."""

    def __init__(self, padded: np.ndarray) -> None:
        self._padded = padded

    @staticmethod
    def of(names: Iterable[str]) -> "Ids":
        def batches(remaining: Iterator[str]) -> Iterator[Ids]:
            while some := [name.encode() for name in itertools.islice(remaining, BATCH)]:
                yield _padded(b"".join(some), np.array([len(name) for name in some]))

        return Ids.joined(batches(iter(names)))

    @staticmethod
    def from_arrow(column: pa.Array) -> "Ids":
        """ValueError unless it is all text of a length that a folder's name can have."""
        if column.type != pa.string() or column.null_count:
            raise ValueError("its ids are not text")
        _, offsets, text = column.buffers()
        ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
        return _padded(memoryview(text)[ends[0] : ends[-1]], np.diff(ends))

    @staticmethod
    def joined(parts: Iterable["Ids"]) -> "Ids":
        return Ids(np.concatenate(_of_one_width([Ids(np.zeros(0, "S1")), *parts])))

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 100 else f"<{len(self):,} ids from {self[0]!r}>"

    def __len__(self) -> int:
        return len(self._padded)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        if isinstance(key, slice):
            return [name.lstrip(_PAD).decode() for name in self._padded[key].tolist()]
        return self._padded[key].lstrip(_PAD).decode()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), BATCH):
            yield from self[start : start + BATCH]

    def __contains__(self, name: Any) -> bool:
        return isinstance(name, str) and self.position(name) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ids | list) and list(self) == list(other)

    def __or__(self, other: "Ids") -> "Ids":
        """Sorted, and with no id twice."""
        padded = Ids.joined([self, other - self])._padded
        padded.sort()
        return Ids(padded)

    def __sub__(self, other: "Ids") -> "Ids":
        return Ids(self._padded[~self.among(other)])

    def among(self, other: "Ids") -> np.ndarray:
        """For each of these, whether the other holds it."""
        mine, theirs = _of_one_width([self, other])
        found = np.zeros(len(mine), bool)
        for start in range(0, len(mine) if len(theirs) else 0, BATCH):
            some = mine[start : start + BATCH]
            places = np.searchsorted(theirs, some, sorter=other._order).clip(0, len(theirs) - 1)
            found[start : start + BATCH] = theirs[other._order[places]] == some
        return found

    def position(self, name: str) -> int | None:
        key = name.encode(errors="replace").rjust(self._padded.itemsize, _PAD)
        if not len(self) or len(key) > self._padded.itemsize:
            return None
        place = int(np.searchsorted(self._padded, key, sorter=self._order))
        position = int(self._order[min(place, len(self) - 1)])
        return position if self[position] == name else None

    @functools.cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._padded, kind="stable")


def _padded(text: bytes | memoryview, lengths: np.ndarray) -> Ids:
    width = int(lengths.max(initial=1))
    if width > _LONGEST:
        raise ValueError(f"an id takes {width} bytes")
    letters = np.full((len(lengths), width), ord(_PAD), np.uint8)
    letters[np.arange(width) >= width - lengths[:, None]] = np.frombuffer(text, np.uint8)
    return Ids(letters.view(f"S{width}")[:, 0])


def _of_one_width(parts: Sequence[Ids]) -> list[np.ndarray]:
    width, arrays = max(part._padded.itemsize for part in parts), []
    for array in (part._padded for part in parts):
        if array.itemsize < width:
            letters = np.full((len(array), width), ord(_PAD), np.uint8)
            letters[:, width - array.itemsize :].view(array.dtype)[:, 0] = array
            array = letters.view(f"S{width}")[:, 0]
        arrays.append(array)
    return arrays
