"""The `layers` model at play: trimmed 8-bit patches, drawn with integers."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from agora.errors import AgoraError
from agora.models.layers.lighting import CELL_PIXELS, GAINS, find_gains
from agora.models.layers.passes import CHANNELS, GLOW, OPACITY, STARTS
from agora.tokenize.patches import BOXES, GROUND_BOX
from agora.tokenize.placement import MOST_PLACEMENTS, PLACEMENT, place
from agora.tokenize.tokens import HEIGHT, WIDTH, as_scenes
from agora.world.kernel import allocating_kernel, kernel
from agora.world.records import Record, Records, zeros

FAINT = 0.04
"""Less opacity than this is dropped, and less transparency or glow too."""

_FIRST_ROWS = np.concatenate([[0], np.cumsum(BOXES[:, 1], dtype=np.int64)])
_CELL_WIDTH = GROUND_BOX.width


class Weights(NamedTuple):
    spans: np.ndarray
    """int32 (rows of all patches, 3): the first and past-last column kept, and the first pixel."""
    pixels: np.ndarray
    """uint8 (N, CHANNELS)"""
    gains: np.ndarray
    """int32 (GAINS, 3), in 1024ths"""


def trim(pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Keep only the part of each row of each patch that shows."""
    spans, kept = _trim(pixels)
    return {"spans": spans, "pixels": kept}


class LayersRenderer:
    """A `Renderer`. It assumes a world of flat layers, and keeps no history."""

    size = (WIDTH, HEIGHT)
    frames_per_call = 1
    reads: Literal["scene", "actions"] = "scene"

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        spans, pixels, gains = (weights.get(name, np.zeros(0)) for name in Weights._fields)
        if not (
            (spans.shape, spans.dtype) == ((_FIRST_ROWS[-1], 3), np.int32)
            and (pixels.shape[1:], pixels.dtype) == ((CHANNELS,), np.uint8)
            and gains.shape == (GAINS, 3)
            and spans.min() >= 0
            and (spans[:, 1] <= np.repeat(BOXES[:, 0], BOXES[:, 1])).all()
            and (spans[:, 2] + (spans[:, 1].astype(np.int64) - spans[:, 0])).max() <= len(pixels)
        ):
            raise AgoraError("these weights do not fit the patches that this version draws")
        self._weights = Weights(spans, pixels, (gains * 1024).round().astype(np.int32))

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        """It keeps no history."""

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        scenes = as_scenes(inputs)
        frames = np.zeros((len(scenes), HEIGHT * WIDTH, 3), np.uint8)
        placements, scratch = zeros(PLACEMENT, MOST_PLACEMENTS), np.zeros(CELL_PIXELS, np.uint16)
        _draw(scenes, self._weights, placements, scratch, frames)
        return frames.reshape(*np.shape(inputs)[:-2], HEIGHT, WIDTH, 3)


@allocating_kernel
def _trim(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spans = np.zeros((_FIRST_ROWS[-1], 3), np.int32)
    kept = np.empty((len(pixels), CHANNELS), np.uint8)
    count = 0
    for patch in range(len(BOXES)):
        for v in range(BOXES[patch, 1]):
            start = STARTS[patch] + v * BOXES[patch, 0]
            first, last = 0, np.int64(BOXES[patch, 0])
            while first < last and pixels[start + first, OPACITY] < FAINT:
                first += 1
            while first < last and pixels[start + last - 1, OPACITY] < FAINT:
                last -= 1
            spans[_FIRST_ROWS[patch] + v] = first, last, count
            for source in range(start + first, start + last):
                for channel in range(CHANNELS):
                    value = pixels[source, channel]
                    if channel >= OPACITY:
                        value = 0.0 if value < FAINT else 1.0 if value > 1 - FAINT else value
                    kept[count, channel] = int(value * 255 + 0.5)
                count += 1
    return spans, kept[:count].copy()


@kernel
def _draw(
    scenes: np.ndarray, weights: Weights, placements: Records, scratch: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(scenes)):
        for number in range(place(scenes[index], placements)):
            _paint(placements[number], weights, scratch, out[index])


@kernel
def _paint(entry: Record, weights: Weights, scratch: np.ndarray, frame: np.ndarray) -> None:
    spans, pixels, gains = weights
    rows, columns = find_gains(entry, scratch)
    # Column u of the patch lands on x = origin + u * step.
    origin, step = np.int64(entry.left), 1
    if entry.mirrored:
        origin, step = origin + BOXES[entry.patch, 0] - 1, -1
    lowest = -origin if step > 0 else origin - WIDTH + 1
    for v in range(max(-entry.top, 0), min(BOXES[entry.patch, 1], HEIGHT - entry.top)):
        first, last, start = spans[_FIRST_ROWS[entry.patch] + v]
        line, lights = (entry.top + v) * WIDTH + origin, (v & rows) * _CELL_WIDTH
        for u in range(max(first, lowest), min(last, lowest + WIDTH)):
            source, target = np.uint64(start + u - first), np.uint64(line + u * step)
            opacity, glow = np.int64(pixels[source, OPACITY]), np.int64(pixels[source, GLOW])
            light = scratch[np.uint64(lights + (u & columns))]
            if opacity == 255 and glow == 0:
                for channel in range(3):
                    lit = (np.int64(pixels[source, channel]) * gains[light, channel] + 512) >> 10
                    frame[target, channel] = min(lit, 255)
            elif opacity:
                for channel in range(3):
                    gain = gains[light, channel] * (255 - glow) + 1024 * glow
                    lit = min(np.int64(pixels[source, channel]) * gain >> 10, 255 * 255)
                    under = np.int64(frame[target, channel]) * 255
                    frame[target, channel] = (
                        lit * opacity + under * (255 - opacity) + 32512
                    ) // 65025
