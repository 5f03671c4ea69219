"""A scene as squares of one size on the screen, so that a network can treat them all alike.

Each patch's box is cut into stamps. Like a patch, a stamp has a meaning and no pixels.
"""

import numpy as np

from agora.tokenize.patches import BOXES, PATCHES, Family
from agora.tokenize.placement import EVEN, MOST_PLACEMENTS, PLACEMENT, place
from agora.tokenize.tokens import HEIGHT, WIDTH
from agora.world.kernel import allocating_kernel, kernel
from agora.world.records import Records

SIDE = 40
"""Of a stamp, in screen pixels."""
PLANES = 3
"""Floors, walls and props, and everything else."""
FRAME, STAMP, LEFT, TOP, MIRRORED, PLANE, LIGHT = range(7)
"""The columns that `stamps` returns."""

_COUNTS = -(-BOXES[:, :2].astype(np.int64) // SIDE)
_FIRST = np.concatenate([[0], np.cumsum(_COUNTS.prod(axis=1))])
_PLANES = np.array([min(patch.family, Family.BODY) for patch in PATCHES], np.int64)
STAMPS = int(_FIRST[-1])


@allocating_kernel
def stamps(scenes: np.ndarray) -> np.ndarray:
    """int16 (S, 7): the stamps that touch the screen in scenes of shape (N, TOKENS, FIELDS)."""
    placements = np.empty(MOST_PLACEMENTS, PLACEMENT)
    out, count = np.empty((1024 * len(scenes), LIGHT + 1), np.int16), 0
    for frame in range(len(scenes)):
        placed = placements[: place(scenes[frame], placements)]
        needed = count
        for entry in placed:
            needed += _FIRST[entry.patch + 1] - _FIRST[entry.patch]
        if needed > len(out):
            out = np.concatenate((out, np.empty((needed, LIGHT + 1), np.int16)))
        count = _cut(placed, frame, out, count)
    return out[:count].copy()


@kernel
def _cut(placements: Records, frame: int, out: np.ndarray, count: int) -> int:
    for entry in placements:
        columns, rows = _COUNTS[entry.patch, 0], _COUNTS[entry.patch, 1]
        # The stamps are centred on the box, so that its mirror image covers the same place.
        first_left = entry.left - (columns * SIDE - BOXES[entry.patch, 0]) // 2
        for column in range(columns):
            left = first_left + SIDE * (columns - 1 - column if entry.mirrored else column)
            light = np.int64(entry.light[0])
            if entry.lighting != EVEN:
                light = (light + entry.light[1 if column else 2] + entry.light[3]) // 3
            for row in range(rows):
                top = entry.top + SIDE * row
                if -SIDE < left < WIDTH and -SIDE < top < HEIGHT:
                    stamp = out[count]
                    stamp[FRAME], stamp[STAMP] = frame, _FIRST[entry.patch] + row * columns + column
                    stamp[LEFT], stamp[TOP], stamp[MIRRORED] = left, top, entry.mirrored
                    stamp[PLANE], stamp[LIGHT] = _PLANES[entry.patch], light
                    count += 1
    return count
