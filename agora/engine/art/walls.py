"""Walls of masonry and of living rock. On a face, s runs along it and t down from its top."""

import numpy as np

from agora.engine.art.carving import Carving, Surface
from agora.engine.art.ornaments import decorate, glyphs
from agora.engine.art.palette import Ramp
from agora.engine.art.textures import (
    Field,
    cobbles,
    courses,
    cracks,
    grain,
    noise,
    pick,
    recolour,
    relief,
    tone,
)
from agora.world.terrain import CELL, Structure, Theme

HEIGHT, KNEE = 76, 18
FACE = CELL / 2

RAMPS = {
    Theme.CAVE: Ramp.SKIN,
    Theme.CRYPT: Ramp.STEEL,
    Theme.DUNGEON: Ramp.STONE,
    Theme.JAIL: Ramp.STONE,
    Theme.SEWER: Ramp.STONE,
    Theme.TOMB: Ramp.SAND,
}


def wall(theme: Theme, structure: Structure, variant: int, flicker: int) -> Carving:
    """Torches and ornaments are made on the +y face, which an odd variant turns to +x."""
    adorned = structure in (Structure.TORCH_WALL, Structure.ORNATE_WALL)
    carving = Carving(turned=adorned and bool(variant & 1))
    height = KNEE if structure == Structure.LOW_WALL else HEIGHT
    if theme == Theme.CAVE:
        _outcrop(carving, height, variant + 4 * structure)
    else:
        design = variant >> 1 if structure == Structure.ORNATE_WALL else None
        carving.box((0, 0, 0), (CELL, CELL, height), _masonry(theme, height, variant, design))
    if structure == Structure.TORCH_WALL:
        _torch(carving, flicker)
    elif structure == Structure.ORNATE_WALL and theme == Theme.CAVE:
        _seam(carving, variant)
    return carving


def rock(x: Field, y: Field, z: Field) -> Field:
    """Strata and fissures."""
    across = x - y
    strata = noise(across / 3, z + across / 5, 4, 31, 80)
    shades = 0.8 * strata + 0.8 * grain(across, z - (x + y) / 2, 33, 80)
    return tone(Ramp.SKIN, 11) + shades - 2 * cracks(across * 1.5, z, 35, 80)


def _outcrop(carving: Carving, height: int, seed: int) -> None:
    def surface(x: Field, y: Field, z: Field) -> Field:
        return rock(x + 9 * seed, y, z) - 1.5 * np.clip(1 - z / 7, 0, 1) - (z / 56) ** 3

    carving.box((0, 0, 0), (CELL, CELL, 0.01), lambda x, y, z: tone(Ramp.WOOD, 7) + grain(x, y, 1))
    if height == KNEE:
        carving.crag((0, 0, 0), (18, 18, 13), seed, surface)
    else:
        carving.crag((-2, -2, 18), (21, 21, 52), seed, surface)
        carving.crag((-3, -3, 52), (19, 19, 20), seed + 50, surface)
    for number, (x, y) in enumerate(((-9, -9), (9, -9), (-9, 9), (10, 10), (13, 0), (0, 13))):
        rise, width = pick(seed, number, np.arange(2))
        tall = (
            (height + 8)
            * (0.5 + 0.42 * rise)
            * (1 if number < 3 else 0.75 if number == 3 else 0.55)
        )
        radius = 10 + 2.5 * width
        carving.crag((x, y, tall * 0.3), (radius, radius, tall * 0.7), 9 * seed + number, surface)


def _seam(carving: Carving, variant: int) -> None:
    """Crystals, or shelves of fungus."""
    for number in range(6):
        x, z, lean = pick(variant + 40, number, np.arange(3))
        if variant >> 1:
            carving.ball((22 * x - 8, 19, 8 + 26 * z), (4, 4, 1.5), tone(Ramp.MOSS, 13))
        else:
            centre = (14 * x - 3, 21, 6 + 22 * z)
            carving.crag(centre, (2.2, 3, 5 + 4 * lean), number, tone(Ramp.FROST, 10))


def _torch(carving: Carving, flicker: int) -> None:
    iron = tone(Ramp.STEEL, 6)
    carving.box((0, FACE, 30), (5, 2, 13), iron)
    carving.rod((0, FACE + 1, 33), (0, FACE + 6, 48), 1.3, tone(Ramp.WOOD, 11))
    carving.lathe((0, FACE + 6, 46), ((0, 1.5), (4, 3.2)), iron + 2)
    carving.flame((0, FACE + 6, 51), 5.5, flicker)


def _masonry(theme: Theme, height: int, variant: int, design: int | None) -> Surface:
    def surface(x: Field, y: Field, z: Field) -> Field:
        front = y > FACE - 0.01
        s, t = np.where(front, x, y) + FACE, np.floor(HEIGHT - z) + 0.5
        tones = _face(theme, s, t, 3 * variant + 1)
        if design is not None:
            tones = np.where(front, decorate(theme, design, tones, x, t), tones)
        tones = tones - 1.6 * np.clip(1 - z / 5, 0, 1) + 1.2 * (z > height - 1.2)
        return np.where(z > height - 0.01, _top(theme, x + FACE, y + FACE, height, variant), tones)

    return surface


def _top(theme: Theme, u: Field, v: Field, height: int, variant: int) -> Field:
    """Dark rubble, so that a wall never looks like somewhere to walk."""
    shades = relief(cobbles(3, variant + 20), u, v, variant, bevel=1.5)
    ramp = RAMPS[theme]
    if height == KNEE:
        ramp = Ramp.WOOD if theme == Theme.JAIL else ramp
        coping = (abs(u - FACE) > 14) & (not variant & 1) | (abs(v - FACE) > 14) & (variant < 2)
        blocks = tone(ramp, 11.4) + relief(courses(20, 20, variant, stagger=0), u, v, variant, 1)
        return np.where(coping, blocks, tone(ramp, 8) + 0.7 * shades)
    return tone(ramp, 7.6) + 0.6 * shades + (theme == Theme.TOMB)


def _face(theme: Theme, s: Field, t: Field, seed: int) -> Field:
    ramp = RAMPS[theme]
    length, course = {Theme.JAIL: (40 / 3, 7), Theme.SEWER: (40 / 3, 7), Theme.TOMB: (40, 15)}.get(
        theme, (20, 11)
    )
    rough = 0.7 if theme == Theme.DUNGEON else 0.25
    shades = relief(courses(length, course, seed), s, t - 7, seed, bevel=course / 8, wear=rough)
    tones = tone(ramp, 11.6) + shades - 2 * cracks(s, t, seed)
    trim = relief(courses(20, 7, seed + 1), s, t, seed, bevel=1, wear=0.2)
    if theme == Theme.CRYPT:
        arches = np.hypot(s % 10 - 5, np.minimum(t - 13, 0))
        frieze = tone(ramp, np.select([arches < 3, arches < 4.2], [6, 12.5], 10.5))
        tones = np.where(t < 17, frieze, tones - 2 * (t < 19))
    elif theme == Theme.JAIL:
        footing = relief(courses(20, 11, seed), s, t - 54, seed, bevel=1.5, wear=0.6)
        tones = np.where(t > 54, tone(Ramp.STONE, 10.4) + footing, recolour(tones, Ramp.WOOD))
    elif theme == Theme.SEWER:
        slime = t + 26 * noise(s, t / 6, 5, 8) + 9 * noise(s, t, 4, seed) > 44
        tones = np.where(slime, recolour(tones, Ramp.MOSS), tones - 0.5)
    elif theme == Theme.TOMB:
        tones = _carved_bands(tones + 1, s, t, seed)
    return np.where(t < 7, tone(ramp, 11.6) + trim, tones - 1.5 * (t < 9))


def _carved_bands(tones: Field, s: Field, t: Field, seed: int) -> Field:
    stripes = np.array(
        [tone(Ramp.BLUE, 11), tone(Ramp.GOLD, 13), tone(Ramp.RED, 11), tone(Ramp.GOLD, 13)]
    )
    painted = stripes[(s // 5).astype(int) % 4] + 0.6 * grain(s, t, seed)
    tones = np.where(t < 13, painted, tones)
    panel = glyphs(tone(Ramp.SAND, 12.4) + 0.6 * grain(s, t, seed), s, t - 17, seed)
    tones = np.where((t > 13) & (t < 27), panel, tones)
    zigzag = abs(abs(s % 10 - 5) - (t - 53)) < 1.3
    tones = np.where(
        abs(t - 55.5) < 4, np.where(zigzag, tone(Ramp.GOLD, 13), tone(Ramp.WATER, 10)), tones
    )
    return np.where(np.isin(t, (13.5, 27.5, 51.5, 59.5)), tone(Ramp.SAND, 8), tones)
