"""Streams that a dataset lists and does not store: their rows are made as they are read."""

from collections.abc import Callable, Iterator

import numpy as np

from agora.adapters.dungeon.schema import VERSIONS
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.engine.drawing import EngineRenderer, draw_indices
from agora.media.resize import resize
from agora.store.streams import CHUNK_ROWS, Layout, Stream, picture_layout

NEEDED_VERSIONS = "art", "tokens"


class MadeStream(Stream):
    def __init__(self, layout: Layout, make: Callable[[int, int, int], np.ndarray]) -> None:
        """`make` takes a view, a start and a stop."""
        self.layout, self._make = layout, make
        self.palette = EngineRenderer().palette.copy() if layout.palette else None

    def pieces(self, view: int, start: int, stop: int) -> Iterator[tuple[slice, np.ndarray]]:
        for first in range(start, stop, CHUNK_ROWS):
            last = min(first + CHUNK_ROWS, stop)
            yield slice(first - start, last - start), self._make(view, first, last)


def check_versions(record: Json) -> None:
    """A release that changes either must keep its predecessor's drawing, and choose it here."""
    for name in NEEDED_VERSIONS:
        if (needed := record["versions"].get(name)) != VERSIONS[name]:
            raise AgoraError(
                f"episode {record['id']} is drawn on read, with version {needed} of the {name}, "
                f"and this agora has {VERSIONS[name]}: upgrade agora"
            )


def frames_layout(size: tuple[int, int]) -> Layout:
    engine = EngineRenderer()
    return picture_layout(size, engine.palette if size == engine.size else None)


def drawn(scenes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """As `--draw` stores them."""
    engine, indices = EngineRenderer(), draw_indices(scenes)
    return indices if size == engine.size else resize(indices, size, engine.palette)
