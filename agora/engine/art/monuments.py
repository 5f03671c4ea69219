"""Coffins, statues and grave goods: the crypt's and the tomb's."""

import numpy as np

from agora.engine.art.carving import Carving, Surface
from agora.engine.art.palette import Ramp
from agora.engine.art.textures import Field, grain, noise, pick, tone
from agora.engine.art.trappings import BONE, GOLD, IRON, candle, skull, stone, timber


def _coffin(carving: Carving, surface: Surface, height: float) -> None:
    carving.shadow(20, 14, 4)
    outline = np.array([(-18, -7), (-9, -11), (18, -7), (18, 7), (-9, 11), (-18, 7)])
    carving.prism((outline * 0.93).tolist(), 0, height - 3, surface)
    carving.prism(outline.tolist(), height - 3, height, surface)


def wooden_coffin(carving: Carving) -> None:
    _coffin(carving, timber, 14)
    carving.box((-1, 0, 14), (22, 2.5, 1), BONE)
    carving.box((-6, 0, 14), (2.5, 12, 1), BONE)


def _effigy(carving: Carving, body: Surface, head: Surface, z: float) -> None:
    carving.ball((2, 0, z), (14, 6, 4.5), body)
    carving.ball((-12, 0, z + 2), 4, head)
    carving.ball((14, 0, z + 2), (2, 4, 3.5), body)
    for side in (-1, 1):
        carving.rod((-6, 6 * side, z + 2), (-1, -side, z + 5), 1.6, head)


def stone_coffin(carving: Carving) -> None:
    def panels(x: Field, y: Field, z: Field) -> Field:
        sunk = (abs(z - 9) < 3.5) & (abs((x - y) % 9 - 4.5) < 2.8)
        return tone(Ramp.STEEL, 11) - 3 * sunk + 0.6 * grain(x - y, z, 2)

    carving.shadow(21, 16, 6)
    carving.box((0, 0, 0), (37, 25, 3), stone(Ramp.STEEL, 10))
    carving.box((0, 0, 3), (33, 21, 12), panels)
    carving.box((0, 0, 15), (37, 25, 3), stone(Ramp.STEEL, 11))
    _effigy(carving, stone(Ramp.BONE, 12), BONE, 18)


def sarcophagus(carving: Carving) -> None:
    def inlay(x: Field, y: Field, z: Field) -> Field:
        return np.where(x % 5 < 2, tone(Ramp.BLUE, 10.5), GOLD)

    _coffin(carving, lambda x, y, z: np.where(abs(z - 6) < 2, inlay(x - y, y, z), GOLD - 1.5), 14)
    carving.ball((-12, 0, 14), (5.5, 7.5, 3), lambda x, y, z: inlay(y, x, z))
    _effigy(carving, inlay, GOLD + 1, 14)


def mourner(carving: Carving) -> None:
    def robe(x: Field, y: Field, z: Field) -> Field:
        return tone(Ramp.STONE, 12) + np.sin(9 * np.arctan2(y, x) + z / 9)

    carving.shadow(17, 17, 6)
    carving.box((0, 0, 0), (26, 26, 12), stone(Ramp.STEEL, 10.5))
    carving.lathe((0, 0, 12), ((0, 9.5), (20, 6.5), (33, 8), (38, 3)), robe)
    carving.ball((0, 1, 54), (5, 5, 6.5), stone(Ramp.STONE, 12))
    carving.ball((1.5, 4, 53.5), (2.7, 2.7, 3.8), tone(Ramp.STONE, 3))
    for side in (-1, 1):
        carving.rod((7 * side, 1, 44), (side, 9, 37), 2.4, tone(Ramp.STONE, 12))
    carving.box((0, 11, 12), (2.5, 1, 26), IRON + 5)
    carving.box((0, 11, 32), (10, 1.5, 2), IRON + 3)


def cross(carving: Carving) -> None:
    carving.shadow(17, 17, 6)
    for z, size in ((0, (28, 26, 6)), (6, (19, 16, 7)), (13, (7, 6, 48)), (42, (27, 6, 7))):
        carving.box((0, 0, z), size, stone(Ramp.STONE, 11.5))
    candle(carving, -9, 10, 6, 8)
    candle(carving, 10, 10, 6, 5)


def skulls(carving: Carving) -> None:
    carving.shadow(16, 16)
    carving.ball((0, 0, 0), (13, 13, 10), lambda x, y, z: BONE - 6 + 3 * noise(x, y, 3, 2))
    for x, y, z in ((11, 1, 0), (1, 11, 0), (9, 9, 0), (-7, 10, 0), (10, -7, 0), (6, -1, 6)):
        skull(carving, x, y, z)
    skull(carving, -1, 6, 6)
    skull(carving, 0, 0, 11)


def urns(carving: Carving) -> None:
    carving.shadow(17, 17)
    for x, y, size, ramp in (
        (-6, -6, 1.3, Ramp.WOOD),
        (9, -1, 0.9, Ramp.BONE),
        (-1, 10, 0.8, Ramp.WOOD),
    ):

        def glaze(u: Field, v: Field, z: Field, size: float = size, ramp: Ramp = ramp) -> Field:
            band = np.where(abs(z / size - 12) < 1.6, tone(Ramp.BLUE, 10), tone(ramp, 12))
            return band - 9 * (z > 22 * size - 0.6) * (np.hypot(u - x, v - y) < 3 * size)  # noqa: B023

        shape = np.array([(0, 4), (7, 7), (13, 7.5), (18, 3.2), (22, 4.5)]) * size
        carving.lathe((x, y, 0), shape.tolist(), glaze)


def hoard(carving: Carving) -> None:
    carving.shadow(17, 17)
    heap = ((0, 16), (4, 11), (12, 2))
    carving.lathe((0, 0, 0), heap, lambda x, y, z: GOLD - 1 + 2.5 * noise(x, y, 2.2, 3))
    carving.lathe((-6, 7, 4), ((0, 3), (2, 1), (7, 1), (13, 4)), GOLD + 1)
    for centre, ramp in (((8, 4, 7), Ramp.RED), ((4, 11, 4), Ramp.WATER), ((5, -4, 10), Ramp.BLUE)):
        carving.ball(centre, 1.8, tone(ramp, 14))


def obelisk(carving: Carving) -> None:
    def carved(x: Field, y: Field, z: Field) -> Field:
        sign = (
            (np.minimum(abs(x), abs(y)) < 3) & (z % 8 > 2) & (pick(6, (x - y) // 2, z // 2) > 0.45)
        )
        return np.where(z > 62, GOLD + 1, tone(Ramp.SAND, 12.6) - 4 * sign)

    carving.shadow(17, 17, 6)
    carving.box((0, 0, 0), (27, 27, 8), stone(Ramp.SAND, 11.5))
    sides = [(x, y, lean) for lean in (0.06, 0.55) for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1))]
    carving.hull((0, 0, 0), np.array(sides), np.repeat([10, 40.5], 4), carved)


def jackal(carving: Carving) -> None:
    black = tone(Ramp.STEEL, 7)
    carving.shadow(17, 17, 6)
    carving.box((0, 0, 0), (26, 28, 12), stone(Ramp.SAND, 11.5))
    carving.ball((0, -4, 19), (8, 8, 9), black)
    carving.rod((0, -3, 22), (0, 2, 40), 5.2, black)
    carving.ball(
        (0, 2, 40), (7, 6.5, 4), lambda x, y, z: np.where(z % 3 < 1, tone(Ramp.BLUE, 11), GOLD)
    )
    carving.ball((0, 3, 49), 4.8, black)
    carving.rod((0, 5, 49), (0, 13, 47), 2, black)
    for side in (-1, 1):
        carving.rod((4 * side, 5, 34), (4 * side, 9, 13), 2, black)
        carving.lathe((3 * side, 2, 52), ((0, 2), (4, 2), (11, 0.3)), GOLD - 1)
        carving.ball((2.8 * side, 6.5, 51), 0.9, tone(Ramp.FIRE, 12))
