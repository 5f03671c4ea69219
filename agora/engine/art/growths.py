"""Rocks, crystals and fungi: the cave's and the sewer's."""

import numpy as np

from agora.engine.art.carving import Carving
from agora.engine.art.palette import Ramp
from agora.engine.art.textures import Field, noise, pick, tone
from agora.engine.art.trappings import BONE, stone
from agora.engine.art.walls import rock


def stalagmite(carving: Carving, x: float, y: float, radius: float, height: float) -> None:
    ups = np.linspace(0, 1, 12)
    radii = radius * (1 - ups) ** 1.2 * (0.9 + 0.25 * pick(int(height), np.arange(12))) + 0.8
    profile = list(zip(ups * height, radii, strict=True))
    carving.lathe((x, y, 0), profile, lambda x, y, z: rock(x, y, z / 5) + 0.4 + z / 40)


def boulders(carving: Carving) -> None:
    carving.shadow(18, 18)
    for x, y, size in ((-3, -3, 14), (10, 5, 7), (-2, 12, 6), (12, -9, 4)):
        carving.crag((x, y, size / 2), (size, size, size), size, rock)


def rubble(carving: Carving) -> None:
    carving.shadow(17, 17)
    for number in range(11):
        x, y = 22 * pick(12, number, np.arange(2)) - 11
        surface = stone(Ramp.STONE if number % 3 else Ramp.MOSS, 10.5)
        carving.crag((x, y, 13 - np.hypot(x, y)), (6, 5, 5), number, surface)


def stalagmites(carving: Carving) -> None:
    carving.shadow(17, 17)
    for spike in ((-4, -4, 11, 54), (9, -3, 7, 34), (-5, 10, 7, 27), (8, 9, 5, 16)):
        stalagmite(carving, *spike)


def crystals(carving: Carving) -> None:
    boulders(carving)
    for x, y, height in ((-2, 0, 30), (7, -2, 20), (-3, 8, 18), (8, 8, 11)):
        carving.crag((x, y, height * 0.7), (4, 4, height * 0.8), height, tone(Ramp.FROST, 10))


def mushrooms(carving: Carving, cap: float = 0) -> None:
    def spotted(x: Field, y: Field, z: Field) -> Field:
        return np.where(noise(x, y, 2.5, 6) > 0.55, BONE + 1, cap or tone(Ramp.RED, 11.5))

    carving.shadow(16, 16)
    for x, y, size in ((-5, -5, 11), (10, 0, 7), (-2, 11, 6), (10, 11, 3.5)):
        carving.lathe((x, y, 0), ((0, size / 3), (2 * size, size / 5)), BONE - 1)
        dome = np.array([(1.8, 1), (2.1, 0.9), (2.4, 0.6), (2.55, 0.2)]) * size
        carving.lathe((x, y, 0), dome.tolist(), spotted)


def glowcaps(carving: Carving) -> None:
    mushrooms(carving, float(tone(Ramp.HEX, 7)))
