"""Key poses for anything with two arms and two legs."""

import math
from typing import NamedTuple

from agora.world.kinds import Animation

Triple = tuple[float, float, float]


class Pose(NamedTuple):
    right: Triple = (9, 4, -15)
    """The hand, from its shoulder."""
    left: Triple = (-4, 4, -20)
    aim: Triple = (0.5, 0, 0.85)
    """Where the weapon points."""
    hips: Triple = (0, 0, -1)
    lean: float = 3
    twist: float = 0
    """Degrees by which the right shoulder comes forward."""
    nod: float = -8
    right_foot: Triple = (6.5, -3, 0)
    left_foot: Triple = (-6.5, 4, 0)
    swing: Triple | None = None
    """The axis about which the weapon has just swept, leaving a trail."""
    power: float = 0
    """How far a bow is drawn or a spell gathered, from 0 to 1."""
    sway: float = 0
    """How far cloth and hair trail behind."""
    fall: float = 0
    """Degrees of toppling backwards."""


class Style(NamedTuple):
    """A way of fighting."""

    rest: Pose
    attack: tuple[Pose, ...]
    cast: tuple[Pose, ...] = ()
    profile: Triple | None = (0.1, 0.6, 0.8)
    """The resting aim as seen from the side, where the usual one would be lost against the body."""


_BACK = Pose(hips=(0, -2, -2), right_foot=(7, -8, 0), left_foot=(-6, 6, 0), lean=-8, sway=-1)
_LUNGE = Pose(hips=(0, 4, -5), right_foot=(7, -10, 0), left_foot=(-6, 12, 0), lean=18, sway=4)
_CROUCH = Pose(hips=(0, -1, -9), right_foot=(10, -4, 0), left_foot=(-10, 5, 0), lean=24)
_TALL = Pose(hips=(0, 0, 0), right_foot=(8, -1, 0), left_foot=(-8, 1, 0), lean=-8, nod=-20)


def _with(
    base: Pose, right: Triple, left: Triple, aim: Triple, twist: float = 0, power: float = 0
) -> Pose:
    return base._replace(right=right, left=left, aim=aim, twist=twist, power=power)


_SLASH = (
    _with(_BACK, (12, 2, 0), (0, 12, -12), (0.5, -0.2, 0.8), -20),
    _with(_BACK, (9, -5, 11), (2, 15, -7), (0.1, -0.9, 0.4), -42),
    _with(_LUNGE, (-6, 16, -6), (-8, -2, -14), (-0.55, 0.8, 0), 32)._replace(swing=(0.15, 0, 1)),
    _with(_LUNGE, (-9, 9, -17), (-7, 0, -17), (-0.7, 0.35, -0.55), 22)._replace(lean=10, sway=1),
)
_SMASH = (
    _with(_BACK, (4, 10, 6), (8, 12, 2), (0.3, -0.4, 0.8), -12),
    _with(_TALL, (-1, 2, 17), (7, 6, 15), (0.25, -1, 0.1), -10, 1),
    _with(_CROUCH, (-6, 13, -15), (7, 10, -14), (-0.2, 0.85, -0.5), 10)._replace(
        swing=(-0.9, -0.3, -0.2), sway=4
    ),
    _with(_CROUCH, (-3, 8, -19), (5, 6, -18), (0, 0.8, -0.5), 4)._replace(lean=14),
)
_RUSH = _with(_LUNGE, (8, 2, -6), (10, 14, -8), (0.3, -0.7, 0.6), -25)._replace(lean=32, sway=8)
_SPELL = (
    _with(_CROUCH, (0, 13, -10), (6, 13, -8), (0, 0.1, 1), 0, 0.4)._replace(lean=12),
    _with(_TALL, (9, 6, 9), (-9, 6, 14), (0.1, 0, 1), 0, 0.8),
    _with(_CROUCH, (19, 7, -3), (-20, 7, -1), (0.25, 0.1, 1), 0, 1)._replace(lean=5, sway=5),
    _with(Pose(), (12, 7, -13), (-13, 6, -14), (0.2, 0.2, 1), 0, 0.2),
)

SWORD = Style(
    Pose(left=(-3, 11, -13)),
    _SLASH,
    (
        _with(_CROUCH, (-6, 13, -9), (-2, 9, -14), (0, 0.1, 1), 0, 0.2)._replace(lean=10),
        _with(_TALL, (12, 4, 2), (-6, 8, -12), (0.2, -0.1, 1), 0, 0.6),
        _with(_TALL, (9, 4, 13), (-15, 6, -6), (0.2, 0, 1), 10, 1)._replace(sway=5),
        _with(Pose(), (9, 9, -7), (-8, 8, -13), (0.3, 0.3, 1), 0, 0.2),
    ),
)
AXE = Style(
    Pose((8, 3, -14), (-5, 4, -20), (0.3, -0.12, 0.9), right_foot=(8, -3, 0), left_foot=(-8, 4, 0)),
    _SLASH,
    (
        _RUSH._replace(right_foot=(5, -19, 8), left_foot=(-5, 13, 2)),
        _RUSH._replace(right_foot=(5, 15, 5), left_foot=(-5, -18, 7), right=(4, 2, 12), lean=20),
        *_SMASH[2:],
    ),
)
CLUB = AXE._replace(attack=_SMASH)
CLEAVER = Style(AXE.rest._replace(aim=(0.45, 0.15, 0.8), left=(-8, 7, -17)), _SLASH, _SMASH)
DAGGER = Style(
    Pose((9, 8, -10), (-4, 11, -10), (0.5, 0.2, 0.8)),
    (
        _with(_BACK, (7, -2, -11), (-2, 14, -5), (0, 1, 0.2), -25),
        _with(_BACK, (8, -9, 2), (0, 17, -3), (0, 1, -0.1), -45),
        _with(_LUNGE, (-5, 22, -3), (-8, -6, -10), (-0.3, 1, 0), 35)._replace(swing=(0.1, 0, 1)),
        _with(_LUNGE, (-3, 13, -12), (-6, 2, -13), (-0.3, 1, -0.2), 15),
    ),
)
CLAWS = Style(
    Pose((1, 21, -6), (-2, 17, -13), (0, 1, -0.3), twist=8, nod=4),
    (
        _with(_BACK, (8, 12, 8), (-7, 14, 2), (0, 0.6, 1), -10),
        _with(_TALL, (9, 0, 19), (-9, 4, 17), (0, 0.4, 1), -15),
        _with(_LUNGE, (-6, 20, -10), (3, 18, -12), (-0.3, 1, -0.5), 18)._replace(
            swing=(-0.9, -0.3, -0.1)
        ),
        _with(_LUNGE, (-3, 10, -20), (0, 9, -20), (0, 0.4, -1), 8),
    ),
    profile=None,
)
STAFF = Style(
    Pose((10, 4, -12), (-5, 3, -20), (0.12, 0, 1)),
    (
        _with(_BACK, (9, 2, -9), (2, 13, -7), (0.15, -0.25, 1), -15, 0.4),
        _with(_BACK, (10, -4, -2), (1, 19, -2), (0.1, -0.5, 1), -35, 0.8),
        _with(_LUNGE, (-2, 13, -10), (-10, -4, -13), (-0.1, 1, 0.45), 28, 1),
        _with(Pose(), (4, 12, -13), (-7, 1, -18), (0, 0.5, 1), 10, 0.1),
    ),
    _SPELL,
    profile=(0.05, 0.15, 1),
)
WAND = Style(
    Pose((12, 2, -12), (-5, 8, -16), (0.45, -0.05, 0.8)),
    (
        _with(_BACK, (9, 5, 0), (0, 12, -9), (0.2, -0.2, 1), -15, 0.4),
        _with(_BACK, (10, -4, 10), (1, 18, -4), (0.1, -0.6, 0.8), -35, 0.8),
        _with(_LUNGE, (-4, 21, -5), (-9, -5, -14), (-0.1, 1, 0.1), 32, 1),
        _with(Pose(), (2, 15, -13), (-7, 1, -18), (0, 1, 0.3), 12, 0.1),
    ),
    _SPELL,
)
_ARCHER = _BACK._replace(lean=0)
_SKYWARD = _BACK._replace(lean=-14, hips=(0, -2, -7), right_foot=(8, -12, 0), nod=-16)
BOW = Style(
    Pose((4, 3, -20), (-10, 10, -13), (-0.2, 0.25, 1)),
    (
        _with(_ARCHER, (-6, 17, -4), (3, 16, -5), (0.2, 0.2, 1), -35, 0.4),
        _with(_ARCHER, (-1, 6, 3), (3, 22, 1), (0.2, 0, 1), -58, 1),
        _with(_ARCHER, (7, -5, 4), (3, 23, 1), (0.2, 0.1, 1), -62)._replace(sway=3),
        _with(_ARCHER, (7, 1, -12), (0, 17, -9), (0, 0.3, 1), -30),
    ),
    (
        _with(_SKYWARD, (3, -5, 12), (2, 16, -6), (0.6, 0.2, 1), -25),
        _with(_SKYWARD, (-1, 6, 1), (3, 21, 5), (-0.5, -0.2, 1), -55, 1),
        _with(_SKYWARD, (10, -7, 2), (3, 22, 5), (-0.5, -0.2, 1), -62)._replace(sway=5),
        _with(_ARCHER, (9, 0, -10), (0, 17, -7), (0.5, 0.2, 1), -30),
    ),
    profile=None,
)

_HIT = (
    _with(_BACK, (13, 5, -7), (-12, 9, -7), (0.7, -0.2, 0.7), 14)._replace(lean=-22, nod=-22),
    _with(_BACK, (10, 5, -13), (-7, 9, -13), (0.6, -0.1, 0.7), 6)._replace(lean=-8, nod=12),
)
_DEATH = (
    _with(_BACK, (14, 6, 3), (-15, 7, 5), (0.8, 0.1, 0.6), 16)._replace(lean=-24, nod=-30),
    _with(_CROUCH, (15, 6, -9), (-14, 9, -6), (0.9, 0.3, 0), 20)._replace(lean=-12, fall=20),
    _with(_CROUCH, (16, 7, 1), (-15, 9, 4), (0.8, 0.2, -0.5), 8)._replace(lean=4, fall=58, nod=15),
    Pose(
        *((15, -2, -8), (-14, -2, 10), (0.15, 0.02, -1), (0, 0, -3), 0, 0, 0),
        right_foot=(11, 0, 2),
        left_foot=(-6, 0, 7),
        fall=90,
    ),
)


def pose_of(style: Style, animation: Animation, stage: int, side_on: bool = False) -> Pose:
    rest = style.rest
    if side_on and style.profile:
        rest = rest._replace(right=(4, 12, -13), aim=style.profile)
    if animation == Animation.IDLE:
        return _breathe(rest, stage)
    if animation == Animation.WALK:
        return _stride(rest, math.tau * stage / 6)
    keyed = {Animation.ATTACK: style.attack, Animation.CAST: style.cast, Animation.HIT: _HIT}
    return keyed.get(animation, _DEATH)[stage]


def _moved(point: Triple, forward: float, up: float) -> Triple:
    return point[0], point[1] + forward, point[2] + up


def _breathe(rest: Pose, out: int) -> Pose:
    return rest._replace(hips=_moved(rest.hips, 0, -1.1 * out), lean=rest.lean + 2 * out, sway=out)


def _stride(rest: Pose, angle: float) -> Pose:
    ahead, lift = math.cos(angle), -math.sin(angle)
    return rest._replace(
        right_foot=(4.5, 13 * ahead, 7 * max(lift, 0) + 3 * max(-ahead, 0)),
        left_foot=(-4.5, -13 * ahead, 7 * max(-lift, 0) + 3 * max(ahead, 0)),
        hips=(0, 1, -0.5 - 2.5 * ahead**2),
        right=_moved(rest.right, -5 * ahead, 1),
        left=_moved(rest.left, 6 * ahead, 1),
        lean=rest.lean + 6,
        twist=rest.twist - 9 * ahead,
        sway=4 + 1.5 * math.sin(2 * angle),
    )
