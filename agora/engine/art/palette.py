"""The 256 colours: 16 ramps of 16 shades. An index is 16 * ramp + shade, and shade 15 is brightest.

In a lit ramp each shade is a fixed fraction of the next, so light is a subtraction from the index.
The fraction is highest for blue: shadows turn cold, and torchlight looks warm.
"""

from enum import IntEnum

import numpy as np


class Ramp(IntEnum):
    STONE = 0
    STEEL = 1
    SAND = 2
    WOOD = 3
    SKIN = 4
    BONE = 5
    MOSS = 6
    WATER = 7
    RED = 8
    GOLD = 9
    BLUE = 10
    PURPLE = 11
    # These glow: light and shadow leave them as they are.
    HEX = 12
    VENOM = 13
    FROST = 14
    FIRE = 15


_BRIGHTEST = {
    Ramp.STONE: (250, 226, 192),
    Ramp.STEEL: (228, 232, 236),
    Ramp.SAND: (255, 204, 122),
    Ramp.WOOD: (240, 150, 80),
    Ramp.SKIN: (255, 186, 138),
    Ramp.BONE: (255, 242, 196),
    Ramp.MOSS: (176, 204, 96),
    Ramp.WATER: (104, 204, 160),
    Ramp.RED: (255, 52, 36),
    Ramp.GOLD: (255, 200, 48),
    Ramp.BLUE: (96, 144, 255),
    Ramp.PURPLE: (196, 104, 224),
}
_FADE = np.array([0.835, 0.845, 0.868])
_GLOWS = {
    Ramp.HEX: [(20, 4, 32), (104, 24, 160), (206, 96, 240), (255, 232, 255)],
    Ramp.VENOM: [(4, 24, 8), (28, 116, 28), (124, 220, 56), (240, 255, 200)],
    Ramp.FROST: [(4, 12, 44), (28, 76, 196), (104, 188, 252), (244, 252, 255)],
    Ramp.FIRE: [(36, 4, 4), (188, 28, 12), (252, 152, 28), (255, 252, 208)],
}


def colours() -> np.ndarray:
    """uint8 (256, 3)"""
    shades = np.arange(16)
    ramps = [np.array(top) * _FADE ** (15 - shades[:, None]) for top in _BRIGHTEST.values()]
    for stops in _GLOWS.values():
        channels = [np.interp(shades, [0, 5, 10, 15], channel) for channel in np.array(stops).T]
        ramps.append(np.stack(channels, axis=1))
    result = np.concatenate(ramps).round().astype(np.uint8)
    result[0] = 0
    return result
