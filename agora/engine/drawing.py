"""Scene tokens to pixels, from the tokens and the atlas alone."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from agora.engine.atlas import CLEAR, FIRST_GLOW, SHADOW, Atlas, shipped
from agora.errors import AgoraError
from agora.tokenize.patches import BOXES
from agora.tokenize.placement import (
    EVEN,
    MOST_PLACEMENTS,
    ON_FLOOR,
    PLACEMENT,
    WEIGHT,
    light_weights,
    place,
)
from agora.tokenize.tokens import FIELDS, HEIGHT, TOKENS, WIDTH
from agora.world.kernel import kernel
from agora.world.records import Record, Records, zeros
from agora.world.terrain import FULL_LIGHT

SHADOW_SHADES = 3
LIGHT_PER_SHADE = 8

_WEIGHTS = light_weights()
_DITHER = np.array([[1, 5], [7, 3]]) * WEIGHT * LIGHT_PER_SHADE // 8


def draw(scene: np.ndarray) -> np.ndarray:
    """The engine's picture of scene tokens: (..., 342, F) to uint8 (..., 480, 640, 3)."""
    return shipped().palette[draw_indices(scene)]


def draw_indices(scene: np.ndarray, atlas: Atlas | None = None) -> np.ndarray:
    """The same picture as indices into the palette: uint8 (..., 480, 640)."""
    scene = np.asarray(scene)
    if scene.shape[-2:] != (TOKENS, FIELDS) or scene.dtype.kind not in "iu":
        raise AgoraError(
            f"a scene is integers of shape (..., {TOKENS}, {FIELDS}), "
            f"not {scene.dtype} of shape {scene.shape}"
        )
    atlas = atlas or shipped()
    scenes = np.ascontiguousarray(scene, np.int16).reshape(-1, TOKENS, FIELDS)
    frames = np.zeros((len(scenes), HEIGHT, WIDTH), np.uint8)
    _draw(scenes, atlas.sprites, atlas.pixels, zeros(PLACEMENT, MOST_PLACEMENTS), frames)
    return frames.reshape(*scene.shape[:-2], HEIGHT, WIDTH)


@kernel
def _draw(
    scenes: np.ndarray, sprites: Records, pixels: np.ndarray, placements: Records, out: np.ndarray
) -> None:
    for index in range(len(scenes)):
        for number in range(place(scenes[index], placements)):
            entry = placements[number]
            _blit(entry, sprites[entry.patch], pixels, out[index])


@kernel
def _blit(entry: Record, sprite: Record, pixels: np.ndarray, frame: np.ndarray) -> None:
    for row in range(sprite.height):
        v = sprite.top + row
        y = entry.top + v
        for column in range(sprite.width):
            u = sprite.left + column
            x = entry.left + (BOXES[entry.patch, 0] - 1 - u if entry.mirrored else u)
            colour = int(pixels[sprite.start + row * sprite.width + column])
            if colour == CLEAR or not (0 <= x < WIDTH and 0 <= y < HEIGHT):
                continue
            if colour == SHADOW:
                colour, dark = int(frame[y, x]), SHADOW_SHADES
            elif entry.lighting == EVEN:
                dark = (FULL_LIGHT - entry.light[0]) // LIGHT_PER_SHADE
            else:
                light = 0
                for corner in range(4):
                    on_floor = entry.lighting == ON_FLOOR
                    weight = _WEIGHTS[0, corner, v, u] if on_floor else _WEIGHTS[1, corner, 0, u]
                    light += int(weight) * int(entry.light[corner])
                dark = (FULL_LIGHT * WEIGHT - light + _DITHER[v % 2, u % 2]) // 512
            frame[y, x] = colour if colour >= FIRST_GLOW else colour - min(colour % 16, dark)


class EngineRenderer:
    """The engine's art as a `Renderer`."""

    size = (WIDTH, HEIGHT)
    frames_per_call = 1
    reads: Literal["scene", "actions"] = "scene"

    @property
    def palette(self) -> np.ndarray:
        return shipped().palette

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        """It keeps no history."""

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        return draw(inputs)

    def draw_indices(self, inputs: np.ndarray) -> np.ndarray:
        """Any number of scenes at once, as indices into `palette`."""
        return draw_indices(inputs)
