"""What the five heroes look like."""

import numpy as np

from agora.engine.art import equipment
from agora.engine.art import materials as m
from agora.engine.art.palette import Ramp
from agora.engine.art.rig import SIDES, Body, skull
from agora.engine.art.solids import Material, circle, pointing, rotation

_BLONDE = Material(Ramp.GOLD, 14.5, shine=0.3, grain=0.7)
_AUBURN = Material(Ramp.WOOD, 8.5, shine=0.5, grain=0.7)
_GINGER = Material(Ramp.WOOD, 11.5, grain=1.5)
_FOREST = Material(Ramp.WATER, 12.5, shine=0.2, grain=0.4)
_NIGHT = Material(Ramp.BLUE, 8.2, grain=0.4)
_VIOLET = Material(Ramp.PURPLE, 13.5, shine=0.15)
_PALLOR = Material(Ramp.STONE, 14)


def hold_bow(body: Body, wood: Material) -> None:
    grip, drawn = body.grip(1, roll=0 if body.pose.twist < -20 else 55), body.pose.power > 0
    hand, string = body.arms[1][2], body.arms[0][2]
    equipment.bow(grip, wood, grip.local(body.root.point(string)) if drawn else None)
    if drawn:
        length = float(np.linalg.norm(hand - string)) + 6
        equipment.arrow(body.root.at(string, pointing(hand - string)), length)
    equipment.quiver(body.chest.at((1.5, -6.5, 0), rotation(roll=24)))


def hold_shield(body: Body, face: Material, trim: Material) -> None:
    facing = (-0.2, 1, 0) if body.pose.fall > 45 else (-0.6, 0.8, 0.15)
    equipment.buckler(body.root.at(body.arms[1][2], pointing(facing)).at((0, 0, 2.5)), face, trim)


def amazon(body: Body) -> None:
    body.torso(_FOREST, 4.4, 4.3)
    body.chest.ball((0, 1.8, 0.2), (5.8, 3.9, 4.4), m.GOLD)
    body.chest.ball((0, 1, 5.4), (4.4, 3, 2.6), m.SKIN)
    body.sleeves(m.SKIN, m.SKIN, m.SKIN, 2.1)
    body.cuffs(body.arms, 0.55, 2.1, m.LEATHER)
    body.root.ball(body.arms[1][0] + (0, 0, 1), (3.6, 3.6, 2.8), m.GOLD)
    body.trousers(m.SKIN, m.LEATHER, m.LEATHER, 3.4)
    body.cuffs(body.legs, 0.08, 2.9, m.WOOD)
    body.skirt(_FOREST, 12, 4.8, 8, hem=m.GOLD, ragged=1)
    body.belt(m.LEATHER, m.GOLD, 4.8)
    body.face(m.SKIN)
    body.head.ball((0, -1.2, 1.5), (4.5, 4.6, 4.3), _BLONDE)
    sway = body.pose.sway
    tail = [(0, -3, 5), (0, -6.5, 6), (1, -9 - sway / 2, 1), (2, -8.5 - 1.5 * sway, sway - 9)]
    body.head.limb(tail, (1.3, 2.2, 2.1, 0.6), _BLONDE)
    equipment.circlet(body.head, m.CRIMSON)
    hold_bow(body, m.WOOD._replace(shade=14))


def necromancer(body: Body) -> None:
    body.torso(_NIGHT, 4.6, 4.6)
    body.sleeves(_NIGHT, m.SOOT, _PALLOR, 2.3)
    body.cuffs(body.arms, 0.55, 2.2, m.BONE)
    body.trousers(m.SOOT, m.SOOT, m.SOOT, 3.1)
    body.cuffs(body.legs, 0.2, 2.7, m.BONE)
    body.skirt(_NIGHT, 33, 5, 10.5, (25, 335), hem=m.BONE._replace(shade=11), ragged=2)
    body.cape(_NIGHT, 42, ragged=3)
    for height, radii in ((3, (6.5, 5)), (0, (7, 5.2)), (-3, (6.4, 4.9)), (-6, (5, 4.3))):
        body.chest.limb(circle(9, radii, -110, 110) + (0, 0, height), 0.8, m.BONE)
    body.chest.limb([(0, 4.6, 5), (0, 5.2, -3)], 1, m.BONE)
    for side, arm in zip(SIDES, body.arms, strict=True):
        body.root.ball(arm[0] + (side, 0, 1), (3.9, 3.7, 2.8), m.BONE)
        body.root.limb([arm[0] + (2 * side, 0, 2), arm[0] + (6 * side, -1, 7)], (1.3, 0.2), m.BONE)
    body.belt(m.LEATHER, m.IRON, 5)
    skull(body.pelvis.at((0, 5.4, 3), scale=0.5))
    body.head.limb([(0, -2, 0), (0, -4.5 - body.pose.sway / 2, -8)], (4, 2.6), m.WHITE)
    equipment.skull_helm(body.head)
    equipment.wand(body.grip(roll=0), body.pose.power)


def barbarian(body: Body) -> None:
    body.torso(m.TAN, 6, 6.2)
    for side in SIDES:
        body.chest.ball((4.2 * side, 3.6, 2), (5.2, 2.6, 3.4), m.TAN)
        body.chest.ball((4.4 * side, -3.4, 1), (4.4, 3.2, 5.2), m.TAN)
        for height in (-4, -7.2):
            body.chest.ball((1.9 * side, 4, height), (2.1, 1.7, 1.8), m.TAN)
    body.chest.at(axes=rotation(roll=38)).ring((0, 0, 0), (10, 6.8), 1, m.LEATHER)
    body.sleeves(m.TAN, m.TAN, m.TAN, 3.6)
    body.cuffs(body.arms, 0.55, 3.2, m.IRON)
    body.root.ball(body.arms[1][0] + (0, 0, 1.5), (5.8, 5.6, 4.2), m.FUR)
    body.trousers(m.TAN, m.LEATHER, m.LEATHER, 4.2)
    body.cuffs(body.legs, 0.3, 4.3, m.FUR)
    body.skirt(m.FUR, 15, 7, 11.5, ragged=2)
    body.skirt(m.CRIMSON, 21, 7.8, 12.6, (-20, 20))
    body.belt(m.LEATHER, m.GOLD, 6.6)
    body.face(m.TAN)
    body.head.limb([(0, 2.4, -3.6), (0, 4.6, -8)], (2.8, 0.9), _GINGER)
    body.head.limb([(0, -2, 0), (0, -4 - body.pose.sway / 2, -5)], (3.9, 2.6), _GINGER)
    equipment.horned_helm(body.head)
    equipment.great_axe(body.grip(roll=50))


def paladin(body: Body) -> None:
    body.torso(m.STEEL, 5.8, 5.4)
    body.sleeves(m.MAIL, m.STEEL, m.STEEL, 2.8)
    body.trousers(m.MAIL, m.STEEL, m.STEEL, 3.9)
    for side, arm, leg in zip(SIDES, body.arms, body.legs, strict=True):
        body.root.ball(arm[0] + (side, 0, 1.2), (4.7, 4.6, 3.6), m.STEEL)
        body.root.ring(arm[0] + (side, 0, 0), 4.3, 0.6, m.GOLD)
        body.root.ball(arm[1], 2.7, m.STEEL)
        body.root.ball(leg[1] + (0, 1, 0), 2.9, m.GOLD)
    rows = ((5.5, 4.4), (2, 6.2), (-3, 6.2), (-11, 5))
    body.chest.sheet([circle(7, (7, deep), -40, 40) + (0, 0, z) for z, deep in rows], m.AZURE)
    body.chest.limb([(0, 6, 3), (0, 6.1, -6)], 0.85, m.GOLD)
    body.chest.limb([(-2.8, 5.8, 0), (2.8, 5.8, 0)], 0.85, m.GOLD)
    body.skirt(m.STEEL, 9, 5.8, 8)
    body.skirt(m.AZURE, 23, 6.8, 9.5, (-32, 32), hem=m.GOLD)
    body.cape(m.AZURE._replace(shade=12), 38)
    body.belt(m.LEATHER, m.GOLD)
    equipment.great_helm(body.head)
    blessed = Material(Ramp.FIRE, 14.5, shine=0.4)
    equipment.sword(body.grip(), blade=blessed if body.pose.power > 0.5 else m.BLADE)
    hold_shield(body, m.AZURE, m.GOLD)


def sorceress(body: Body) -> None:
    body.torso(_VIOLET, 4.2, 4)
    for side in SIDES:
        body.chest.ball((2.6 * side, 2.8, 0.4), 2.7, _VIOLET)
    body.chest.ball((0, 1, 5), (5, 3.1, 3), m.SKIN)
    body.chest.limb([(-4.5, 2.6, 6), (0, 4.6, 2.5), (4.5, 2.6, 6)], 0.6, m.GOLD)
    body.sleeves(m.SKIN, m.SKIN, m.SKIN, 2)
    body.cuffs(body.arms, 0.6, 1.9, m.GOLD)
    for arm in body.arms:
        body.root.ball(arm[0] + (0, 0, 1), (3.2, 3.2, 2.3), m.GOLD)
    body.trousers(_VIOLET, _VIOLET, m.GOLD, 2.8)
    body.skirt(_VIOLET, 37, 4.4, 11.5, (20, 345), hem=m.GOLD)
    body.skirt(m.WHITE._replace(shade=14), 36, 4.4, 11, (-18, 22), hem=m.GOLD)
    body.belt(m.GOLD, m.FROST, 4.2)
    body.face(m.SKIN)
    body.head.ball((0, -1.2, 1.3), (4.7, 4.7, 4.5), _AUBURN)
    for x in (-2.6, 0, 2.6):
        lock = [(x, -2.4, 0), (1.3 * x, -4.6, -6), (x, -6 - body.pose.sway, abs(x) - 15)]
        body.head.limb(lock, (2.6, 2.4, 1), _AUBURN)
    equipment.circlet(body.head)
    # Her bolt is fire, and is thrown side-on. Her nova is frost.
    equipment.staff(body.grip(), body.pose.power, m.FIRE if abs(body.pose.twist) > 14 else m.FROST)
