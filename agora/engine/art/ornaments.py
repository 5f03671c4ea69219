"""What hangs on a wall or is cut into it. s runs from the face's middle, t down from its top."""

import numpy as np

from agora.engine.art.palette import Ramp
from agora.engine.art.textures import Field, grain, noise, pick, segment, skull, stamp, tone
from agora.world.terrain import Theme

_GLYPHS = (
    "..###.. .#...#. #..#..# .#...#. ..###.. ...#... ..#.##.",
    "..###.. ..#.#.. ..###.. ####### ...#... ...#... ...#...",
    ".##.... ###.... .####.. .###### ..###.. ..#.#.. .##.##.",
    "....... #.#.#.# .#.#.#. ....... #.#.#.# .#.#.#. .......",
    "...#... ..#.#.. ..#.#.. .#...#. .#.#.#. #.....# #######",
    "....##. ....#.. ...#... ..#.... ..##... ....#.. #####..",
)
_TOWER = """#.#.#.#.# ######### .#######. ..#####.. ..##.##.. ..##.##.. ..#####.. ..#####..
    .###.###. .##...##. ###...###"""
_BEARER = """...kkkk....... ..kkkkkk....g. ..kkksss...ggg ..kkksks....g. ..kkkssss...g.
    ..kkksss....g. ...gggg.....g. .sggggggs...g. .ssbbbbsss..g. .s.ssss.sssss. .s.ssss.....g.
    .s.ssss.....g. .s.gggg.....g. .swwwwww....g. ..wwwwwww...g. ..wwwwwwww..g. ..wwwwwwww..g.
    ..ss...ss...g. ..ss...ss...g. .ss.....ss..g. .ss.....ss..g. .ssss...ssssg."""
_PRISONER = """b...........b b...........b .b.........b. .b.........b. ..b.......b.. ..b.......b..
    ...b.....b... ...bbbbbbb... ......b...... ...bbbbbbb... ......b...... ...bbbbbbb...
    ......b...... ....bbbbb.... ......b...... ......b...... ....bbbbb.... ....bb.bb....
    ....b...b.... ....b...b.... ....b...b.... ...bb...bb... ....b...b.... ....b...b....
    ....b...b.... ...bb...bb..."""


def decorate(theme: Theme, design: int, tones: Field, s: Field, t: Field) -> Field:
    return _DESIGNS[theme][design](tones, s, t)


def glyphs(tones: Field, s: Field, t: Field, seed: int) -> Field:
    """A row of four carved signs. Here s runs from the face's edge."""
    for place in range(4):
        sign = _GLYPHS[int(pick(seed, place) * len(_GLYPHS))]
        tones = stamp(tones, s - 5.5 - 10 * place, t, sign, {"#": tone(Ramp.WOOD, 8)})
    return tones


def _recess(
    tones: Field, s: Field, t: Field, ramp: Ramp, radius: float, top: float, bottom: float
) -> tuple[Field, Field]:
    """An arch with a frame of stones, and where its hollow is."""
    above = np.minimum(t - top - radius, 0)
    reach, within = np.hypot(s, above), t < bottom
    joints = np.where(above < 0, np.arctan2(above, s) * 7 / np.pi, t / 7) % 1 < 0.16
    frame = tone(ramp, 12.4) - 3 * joints - 4 * (reach > radius + 3.4) + 0.6 * grain(s, t, 3)
    tones = np.where(within & (reach < radius + 4.4), frame, tones)
    hollow = within & (reach < radius)
    side = np.hypot(s - 4, np.minimum(t - top - radius + 2, 0)) > radius
    tones = np.where(hollow, tone(ramp, np.where(side, 6.5, 2.5)), tones)
    sill = (abs(s) < radius + 4.4) & (t > bottom) & (t < bottom + 4)
    return np.where(sill, tone(ramp, np.where(t < bottom + 3, 12.6, 6)), tones), hollow


def _ossuary(tones: Field, s: Field, t: Field) -> Field:
    tones, hollow = _recess(tones, s, t, Ramp.STEEL, 12, 23, 62)
    tones = np.where(hollow & (abs(t - 44) < 1.1), tone(Ramp.STEEL, 11), tones)
    for x, y in ((-7, 54), (1, 54), (8, 54), (-3, 47), (5, 47), (-4, 35), (5, 35)):
        tones = skull(tones, s - x + 0.5, t - y, 14 - (x + y) % 2)
    return tones


def _shrine(tones: Field, s: Field, t: Field) -> Field:
    tones, _ = _recess(tones, s, t, Ramp.STEEL, 11, 24, 58)
    for x, top in ((-7, 47), (8, 50)):
        tones = np.where((abs(s - x) < 1.2) & (t > top) & (t < 58), tone(Ramp.BONE, 14), tones)
        inks = {"o": tone(Ramp.FIRE, 11), "x": tone(Ramp.FIRE, 15)}
        tones = stamp(tones, s - x, t - top + 5, ".o. .o. oxo oxo .o.", inks)
    return skull(tones, s / 1.4 - 0.5, (t - 46.5) / 1.4, 14)


def _banner(tones: Field, s: Field, t: Field) -> Field:
    hem = 52 + 0.8 * abs(s) - t
    tones = tones - 2 * ((abs(s - 2) < 11) & (t > 13) & (hem > -3))
    cloth = np.where((abs(abs(s) - 9) < 0.6) | (hem < 2), tone(Ramp.GOLD, 12), tone(Ramp.RED, 11))
    cloth = stamp(cloth, s / 1.3, (t - 24) / 1.5, _TOWER, {"#": tone(Ramp.GOLD, 13)})
    tones = np.where((abs(s) < 11) & (t > 13) & (hem > 0), cloth + 0.9 * np.sin(s * 0.8), tones)
    return np.where((abs(s) < 14) & (abs(t - 13) < 1), tone(Ramp.WOOD, 9), tones)


def _arms(tones: Field, s: Field, t: Field) -> Field:
    for side in (s, -s):
        tones = np.where(segment(side, t, (-13, 16, 9, 46)) < 1.1, tone(Ramp.STEEL, 14), tones)
        tones = np.where(segment(side, t, (9, 46, 13, 52)) < 1.1, tone(Ramp.WOOD, 8), tones)
        tones = np.where(segment(side, t, (5, 48, 12, 43)) < 1, tone(Ramp.GOLD, 13), tones)
    edge = np.minimum(9 - abs(s) - np.maximum(t - 33, 0) ** 2 / 20, t - 23)
    quarters = np.where((s > 0) ^ (t > 33), tone(Ramp.BLUE, 11), tone(Ramp.BONE, 13))
    return np.select(
        [edge > 1.3, edge > 0, edge > -1.2], [quarters, tone(Ramp.GOLD, 12), tones - 3], tones
    )


def _window(tones: Field, s: Field, t: Field) -> Field:
    tones, hollow = _recess(tones, s, t, Ramp.STONE, 10, 17, 42)
    bars = (abs(s % 5 - 2.5) < 0.8) | (abs(t - 32.5) < 0.6)
    return np.where(hollow & bars, tone(Ramp.STEEL, 12), tones)


def _shackles(tones: Field, s: Field, t: Field) -> Field:
    chain = segment(abs(s), t, (14, 13, 8, 28))
    tones = np.where(chain < 1.5, tone(Ramp.STEEL, np.where(t % 4 < 2, 12, 5)), tones)
    tones = np.where(np.hypot(abs(s) - 14, t - 13) < 2.5, tone(Ramp.STEEL, 7), tones)
    for shift, ink in ((1.2, tone(Ramp.WOOD, 4)), (0, tone(Ramp.BONE, 14))):
        tones = stamp(tones, (s - shift) / 1.3, (t - 28 - shift) / 1.3, _PRISONER, {"b": ink})
    return skull(tones, s - 0.5, t - 29, 14)


def _outfall(tones: Field, s: Field, t: Field) -> Field:
    reach = np.hypot(s, t - 38)
    rim = tone(Ramp.WOOD, 10) - (t - 38 + s) / 9 + grain(s, t, 4)
    tones = tones - 2.5 * (np.hypot(s - 1, t - 41) < 12)
    tones = np.select([reach < 8, reach < 11.5], [tone(Ramp.STEEL, 1.5), rim], tones)
    stream = (t > 42) & (abs(s) < 4 + noise(s, t, 6, 2) + np.maximum(t - 70, 0))
    return np.where(stream, tone(Ramp.VENOM, 6) + 2.4 * noise(s * 4, t / 2, 6, 7), tones)


def _culvert(tones: Field, s: Field, t: Field) -> Field:
    tones, hollow = _recess(tones, s, t, Ramp.STONE, 13, 38, 76)
    tones = np.where(hollow & (t > 70), tone(Ramp.WATER, 8) + 2 * noise(s, t * 3, 5, 1), tones)
    grille = (abs(s % 5 - 2.5) < 0.8) | (t % 11 < 1)
    return np.where(hollow & grille, tone(Ramp.WOOD, 9) + grain(s, t, 6), tones)


def _mural(tones: Field, s: Field, t: Field) -> Field:
    edge = np.minimum(14 - abs(s), 23 - abs(t - 39))
    plaster = tone(Ramp.SAND, 13) + 0.6 * grain(s, t, 9)
    tones = np.select(
        [edge > 1, edge > 0, edge > -2], [plaster, tone(Ramp.SAND, 8), plaster], tones
    )
    inks = {
        "k": tone(Ramp.BLUE, 5),
        "s": tone(Ramp.WOOD, 10),
        "g": tone(Ramp.GOLD, 11),
        "b": tone(Ramp.WATER, 12),
        "w": tone(Ramp.BONE, 15),
    }
    return stamp(tones, s / 1.6, (t - 20) / 1.8, _BEARER, inks)


def _false_door(tones: Field, s: Field, t: Field) -> Field:
    edge = np.minimum(9 + t / 14 - abs(s), t - 29)
    steps = tone(Ramp.SAND, np.where(edge % 3 < 1, 8, 13) - edge / 4) + 0.5 * grain(s, t, 2)
    tones = np.select([edge > 7, edge > 0], [tone(Ramp.SAND, 3), steps], tones)
    tones = np.where((abs(s) < 19) & (abs(t - 20.5) < 7), tone(Ramp.SAND, 12), tones)
    wings = (t > 17) & (t < 25 - abs(s) / 3.2) & (abs(s) < 18)
    tones = np.where(wings, np.where(s % 3 < 1, tone(Ramp.GOLD, 12), tone(Ramp.BLUE, 10)), tones)
    return np.where(np.hypot(s, t - 20.5) < 4.2, tone(Ramp.RED, 12), tones)


_DESIGNS = {
    Theme.CRYPT: (_ossuary, _shrine),
    Theme.DUNGEON: (_banner, _arms),
    Theme.JAIL: (_window, _shackles),
    Theme.SEWER: (_outfall, _culvert),
    Theme.TOMB: (_mural, _false_door),
}
