"""Furniture and stores: the dungeon's, the jail's and the sewer's."""

import numpy as np

from agora.engine.art.carving import Carving, Point
from agora.engine.art.palette import Ramp
from agora.engine.art.textures import Field, noise, pick, tone
from agora.engine.art.trappings import BONE, GOLD, IRON, candle, skull, stone, timber


def _barrel(carving: Carving, x: float, y: float) -> None:
    def staves(u: Field, v: Field, z: Field) -> Field:
        seams = np.where(z > 23.4, u % 4 < 0.9, np.arctan2(v - y, u - x) * 2.6 % 1 < 0.2)
        lid = (z > 23.4) & (np.hypot(u - x, v - y) < 6.3)
        hoops = abs(abs(z - 12) - 6.5) < 1.1
        return np.where(hoops, IRON + 1.5, tone(Ramp.WOOD, 11.4) - 2 * seams - 1.5 * lid)

    carving.lathe((x, y, 0), ((0, 7.2), (7, 9), (12, 9.4), (17, 9), (24, 7.5)), staves)


def _crate(carving: Carving, centre: Point, size: float) -> None:
    def boards(x: Field, y: Field, z: Field) -> Field:
        offsets = np.array([x - centre[0], y - centre[1], z - centre[2] - size / 2])
        near, far, _ = np.sort(abs(offsets), axis=0)
        batten = np.maximum(far - size / 2 + 3, 1.3 - (far - near))
        return np.where(batten > 0, tone(Ramp.WOOD, 12), timber(x, y, z) - 1 - 2 * (batten > -0.9))

    carving.box(centre, (size, size, size), boards)


def barrels(carving: Carving) -> None:
    carving.shadow(18, 18)
    for x, y in ((-8, -7), (9, -4), (-2, 9)):
        _barrel(carving, x, y)


def crates(carving: Carving) -> None:
    carving.shadow(18, 18, 6)
    _crate(carving, (0, 0, 0), 28)
    _crate(carving, (-2, -3, 28), 20)


def stores(carving: Carving) -> None:
    carving.shadow(19, 16, 4)
    _crate(carving, (-7, -4, 0), 21)
    _barrel(carving, 10, 6)


def chest(carving: Carving) -> None:
    def bound(x: Field, y: Field, z: Field) -> Field:
        return np.where(abs(abs(x) - 10) < 1.6, GOLD - 1, timber(x, y, z) - 4 * (abs(z - 13) < 0.6))

    carving.shadow(18, 14, 6)
    carving.box((0, 0, 0), (30, 20, 13), bound)
    turns = np.linspace(0, np.pi, 7)
    normals = np.array(
        [(1, 0, 0), (-1, 0, 0), (0, 0, -1), *((0, np.cos(a), np.sin(a)) for a in turns)]
    )
    carving.hull((0, 0, 12), normals, np.array([15, 15, 0, *[10] * 7]), bound)
    carving.box((0, 10, 9), (5, 2, 6), GOLD)


def table(carving: Carving) -> None:
    carving.shadow(19, 14, 6)
    for x, y in ((-14, -9), (14, -9), (-14, 9), (14, 9)):
        carving.box((x, y, 0), (3, 3, 17), tone(Ramp.WOOD, 9))
    carving.box((0, 0, 17), (36, 25, 3), timber)
    carving.box((5, 2, 20), (12, 9, 1.5), BONE)
    carving.lathe((-4, -7, 20), ((0, 3), (5, 3), (7, 1), (11, 1)), tone(Ramp.WATER, 11))
    candle(carving, -11, 4, 20, 7)


def bookcase(carving: Carving) -> None:
    def shelves(x: Field, y: Field, z: Field) -> Field:
        book, row = pick(4, x // 3, z // 14), z % 14
        covers = np.array([tone(ramp, 10) for ramp in (Ramp.RED, Ramp.BLUE, Ramp.MOSS, Ramp.SAND)])
        books = covers[(book * 40).astype(int) % 4] - 2 * (x % 3 < 1)
        inside = np.where(row < 8 + 5 * book, books, tone(Ramp.WOOD, 2))
        return np.where((y > 7.9) & (abs(x) < 15) & (row > 2.5) & (z < 56), inside, timber(z, x, y))

    carving.shadow(20, 13, 6)
    carving.box((0, -2, 0), (35, 20, 59), shelves)


def cot(carving: Carving) -> None:
    carving.shadow(19, 14, 6)
    for x, y in ((-16, -9), (16, -9), (-16, 9), (16, 9)):
        carving.box((x, y, 0), (3, 3, 14), tone(Ramp.WOOD, 9))
    carving.box((0, 0, 6), (34, 21, 3), timber)
    carving.box(
        (0, 0, 9), (31, 18, 3), lambda x, y, z: tone(Ramp.SAND, 12) + 2 * noise(x / 3, y, 1.5, 2)
    )
    carving.box((6, 0, 8), (17, 22, 5), stone(Ramp.BLUE, 8))
    carving.ball((-11, 0, 13), (3.5, 6, 2), BONE - 1)


def stocks(carving: Carving) -> None:
    def board(x: Field, y: Field, z: Field) -> Field:
        holes = (np.hypot(x, z - 22) < 3.4) | (np.hypot(abs(x) - 8.5, z - 22) < 2)
        return timber(x, y, z) - 8 * holes

    carving.shadow(19, 14, 6)
    carving.box((0, 0, 0), (34, 24, 3), timber)
    carving.box((0, 0, 16), (30, 3, 12), board)
    for x in (-14, 14):
        carving.box((x, 0, 0), (4, 5, 31), tone(Ramp.WOOD, 10))


def cage(carving: Carving) -> None:
    carving.shadow(17, 17)
    carving.lathe((0, 0, 0), ((0, 15), (3, 15)), IRON)
    carving.ball((0, 0, 13), (4, 4, 8), lambda x, y, z: BONE - 8 * (z % 3 < 1.3))
    carving.rod((0, 2, 5), (7, 7, 11), 1, BONE)
    skull(carving, 1, 1, 21)
    ring = [(13 * np.cos(a), 13 * np.sin(a)) for a in np.arange(13) * np.pi / 6 + 0.1]
    for (x, y), following in zip(ring, ring[1:], strict=False):
        carving.rod((x, y, 3), (x, y, 44), 0.7, IRON + 3)
        carving.rod((x, y, 44), (0, 0, 56), 0.7, IRON + 3)
        carving.rod((x, y, 44), (*following, 44), 1, IRON + 1)
    carving.ball((0, 0, 58), 2.5, IRON + 2)


def standpipe(carving: Carving) -> None:
    def rust(x: Field, y: Field, z: Field) -> Field:
        return np.where(
            noise(x - y, z / 2, 5, 4) > 0.2, tone(Ramp.WATER, 10), tone(Ramp.WOOD, 10.5)
        )

    carving.shadow(17, 16, 4)
    carving.box((0, 0, 0), (30, 26, 5), stone(Ramp.STONE, 10))
    carving.lathe((-3, -2, 5), ((0, 8), (52, 8), (57, 3)), rust)
    for z in (5, 24, 50):
        carving.lathe((-3, -2, z), ((0, 9.8), (3, 9.8)), IRON + 1)
    carving.rod((0, -2, 42), (13, -2, 42), 3, rust)
    carving.rod((13, -2, 42), (13, -2, 5), 3, rust)
    rim = [(6 * np.cos(a) - 3, 10, 36 + 6 * np.sin(a)) for a in np.arange(9) * np.pi / 4]
    for number, point in enumerate(rim[:-1]):
        carving.rod(point, rim[number + 1], 1, tone(Ramp.RED, 12))
        carving.rod(rim[number // 2 * 2], (-3, 10, 36), 0.6, tone(Ramp.RED, 11))
