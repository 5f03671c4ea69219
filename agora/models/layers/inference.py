"""The `layers` renderer: trimmed 8-bit sprites, each lit once and cached, as most recur."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from agora.base.errors import AgoraError
from agora.base.kernel import allocating_kernel, kernel
from agora.models.layers.lighting import CELL_PIXELS, GAINS, find_gains
from agora.models.layers.packing import unpacked
from agora.models.layers.passes import CHANNELS, GLOW, OPACITY, STARTS
from agora.models.saved import SavedRun
from agora.tokenize.placement import MOST_PLACEMENTS, PLACEMENT, place
from agora.tokenize.sprites import BOXES, GROUND_BOX
from agora.tokenize.tokens import HEIGHT, WIDTH, as_scenes
from agora.world.records import Record, Records, zeros

FIRST_ROWS = np.concatenate([[0], np.cumsum(BOXES[:, 1], dtype=np.int64)])
"""Where each sprite's rows begin among all sprites' rows."""
CACHE_BYTES = 24 << 20
"""Bytes of lit colours to cache: what eight or so separate views show."""
FAINT = 0.04
"""Less opacity than this is dropped, and less transparency or glow too."""

_PLACES = 16381
_CELL_WIDTH = GROUND_BOX.width


class LearnedAtlas(NamedTuple):
    """The exported weights."""

    spans: np.ndarray
    """int32 (rows of all sprites, 2): the first and past-last column kept."""
    starts: np.ndarray
    """Where each row's pixels begin, and the last one's end."""
    pixels: np.ndarray
    """uint8 (N, CHANNELS)"""
    gains: np.ndarray
    """int32 (GAINS, 3), in 1024ths"""


class SpriteCache(NamedTuple):
    """Lit sprites, in a hash table that is emptied when it is full, and scratch space."""

    places: np.ndarray
    """(_PLACES, 2): a key, or 0, and where its bytes begin."""
    used: np.ndarray
    """Places and bytes."""
    colours: np.ndarray
    """Multiplied by their opacity."""
    through: np.ndarray
    """For each of those bytes, how much of what is underneath shows, in 255ths."""
    placements: Records
    gain_numbers: np.ndarray


def new_cache() -> SpriteCache:
    return SpriteCache(
        np.zeros((_PLACES, 2), np.int64),
        np.zeros(2, np.int64),
        np.ones(CACHE_BYTES, np.uint8),
        np.ones(CACHE_BYTES, np.uint8),
        zeros(PLACEMENT, MOST_PLACEMENTS),
        np.zeros(CELL_PIXELS, np.uint16),
    )


class LayersRenderer:
    """A `Renderer`, for one thread. It assumes a world of flat layers, and keeps no history."""

    size = (WIDTH, HEIGHT)
    frames_per_call = 1
    reads: Literal["scene", "actions"] = "scene"

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        spans, pixels, gains = (weights.get(n, np.zeros(0)) for n in ("spans", "pixels", "gains"))
        if not _fit(spans, pixels, gains):
            raise AgoraError("these weights do not fit the sprites that this version draws")
        starts = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0], dtype=np.int64)])
        self._weights = LearnedAtlas(spans, starts, pixels, (gains * 1024).round().astype(np.int32))
        self._cache = new_cache()

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        """It keeps no history."""

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        scenes = as_scenes(inputs)
        frames = np.zeros((len(scenes), HEIGHT * WIDTH * 3), np.uint8)
        paint(scenes, self._weights, self._cache, frames)
        return frames.reshape(*np.shape(inputs)[:-2], HEIGHT, WIDTH, 3)


def _fit(spans: np.ndarray, pixels: np.ndarray, gains: np.ndarray) -> bool:
    """Whether a kernel can index with these safely."""
    if (spans.shape, spans.dtype, gains.shape) != ((FIRST_ROWS[-1], 2), np.int32, (GAINS, 3)):
        return False
    (first, last), widths = spans.T, np.repeat(BOXES[:, 0], BOXES[:, 1])
    ordered = bool(((first >= 0) & (first <= last) & (last <= widths)).all())
    return ordered and (pixels.shape, pixels.dtype) == (((last - first).sum(), CHANNELS), np.uint8)


def load(run: SavedRun) -> LayersRenderer:
    return LayersRenderer(unpacked(run.weights, int(FIRST_ROWS[-1])))


@kernel
def paint(scenes: np.ndarray, weights: LearnedAtlas, cache: SpriteCache, out: np.ndarray) -> None:
    """Into `out`, uint8 (N, HEIGHT * WIDTH * 3), which starts black."""
    for index in range(len(scenes)):
        for number in range(place(scenes[index], cache.placements)):
            entry = cache.placements[number]
            _blend(entry, _lit(entry, weights, cache), weights, cache, out[index])


@kernel
def _lit(entry: Record, weights: LearnedAtlas, cache: SpriteCache) -> int:
    """Where the cache holds this sprite in this light."""
    key = 2 * (np.int64(entry.sprite) + 1) + np.int64(entry.mirrored)
    for corner in range(4):
        key = key * 256 + np.int64(entry.light[corner])
    at = key % _PLACES
    while cache.places[at, 0]:
        if cache.places[at, 0] == key:
            return cache.places[at, 1]
        at = (at + 1) % _PLACES
    first, last = FIRST_ROWS[entry.sprite], FIRST_ROWS[entry.sprite + 1]
    size = 3 * (weights.starts[last] - weights.starts[first])
    if cache.used[0] > _PLACES // 2 or cache.used[1] + size > CACHE_BYTES:
        cache.places[:], cache.used[:], at = 0, 0, key % _PLACES
    start = cache.used[1]
    cache.places[at, 0], cache.places[at, 1] = key, start
    cache.used[0], cache.used[1] = cache.used[0] + 1, start + size
    _shade(entry, start, weights, cache)
    return start


@kernel
def _shade(entry: Record, start: int, weights: LearnedAtlas, cache: SpriteCache) -> None:
    spans, starts, pixels, gains = weights
    rows, columns = find_gains(entry, cache.gain_numbers)
    target = start
    for v in range(BOXES[entry.sprite, 1]):
        row = FIRST_ROWS[entry.sprite] + v
        first, last = spans[row, 0], spans[row, 1]
        for step in range(last - first):
            u = last - 1 - step if entry.mirrored else first + step
            source = np.uint64(starts[row] + u - first)
            opacity, glow = np.int64(pixels[source, OPACITY]), np.int64(pixels[source, GLOW])
            light = cache.gain_numbers[np.uint64((v & rows) * _CELL_WIDTH + (u & columns))]
            for channel in range(3):
                gain = gains[light, channel] * (255 - glow) + 1024 * glow
                lit = min(np.int64(pixels[source, channel]) * gain >> 10, 255 * 255)
                cache.colours[np.uint64(target)] = np.uint64(lit * opacity + 32512) // np.uint64(
                    65025
                )
                cache.through[np.uint64(target)] = 255 - opacity
                target += 1


@kernel
def _blend(
    entry: Record, start: int, weights: LearnedAtlas, cache: SpriteCache, frame: np.ndarray
) -> None:
    first_row, colours, through = FIRST_ROWS[entry.sprite], cache.colours, cache.through
    for v in range(max(-entry.top, 0), min(BOXES[entry.sprite, 1], HEIGHT - entry.top)):
        first, last = weights.spans[first_row + v, 0], weights.spans[first_row + v, 1]
        left = entry.left + (BOXES[entry.sprite, 0] - last if entry.mirrored else first)
        x, end = max(left, 0), min(left + last - first, WIDTH)
        skipped = weights.starts[first_row + v] - weights.starts[first_row] + x - left
        source, target = (
            np.uint64(start + 3 * skipped),
            np.uint64(3 * ((entry.top + v) * WIDTH + x)),
        )
        # Unsigned indices and 16-bit sums let this loop become vector instructions.
        for byte in range(np.uint64(max(3 * (end - x), 0))):
            under = np.uint16(frame[target + byte] * through[source + byte] + np.uint8(128))
            under = np.uint16(under + (under >> np.uint8(8))) >> np.uint8(8)
            frame[target + byte] = colours[source + byte] + under


@allocating_kernel
def trim(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The span that shows in each row of each sprite, and those pixels in 8 bits."""
    spans = np.zeros((FIRST_ROWS[-1], 2), np.int32)
    kept = np.empty((len(pixels), CHANNELS), np.uint8)
    count = 0
    for sprite in range(len(BOXES)):
        for v in range(BOXES[sprite, 1]):
            start = STARTS[sprite] + v * BOXES[sprite, 0]
            first, last = 0, np.int64(BOXES[sprite, 0])
            while first < last and pixels[start + first, OPACITY] < FAINT:
                first += 1
            while first < last and pixels[start + last - 1, OPACITY] < FAINT:
                last -= 1
            spans[FIRST_ROWS[sprite] + v] = first, last
            for source in range(start + first, start + last):
                for channel in range(CHANNELS):
                    value = pixels[source, channel]
                    if channel >= OPACITY:
                        value = 0.0 if value < FAINT else 1.0 if value > 1 - FAINT else value
                    kept[count, channel] = int(value * 255 + 0.5)
                count += 1
    return spans, kept[:count].copy()
