"""A hand-written rule for moves, on the collision features that `small` has and `plain` lacks.

    agora eval world DATASET --sim benchmarks.rule:FeatureRule

It has the engine's thresholds, and knows no dash, knock-back or push. The engine does the rest.
"""

import numpy as np

from agora.engine.attacks import BODY_ROOM, WALL_ROOM
from agora.engine.engine import Engine
from agora.tokenize.simulation import PAIR_FIELDS, ROW_FIELDS, inputs
from agora.world.kinds import Animation
from agora.world.motion import Branch
from agora.world.state import CHARACTERS

WAYS = "whole", "slide_left", "slide_right"


class FeatureRule(Engine):
    """A walker takes the first way that has room, and that leads into nobody."""

    def decide_all(self, states, actions):
        outcomes, given = super().decide_all(states, actions), inputs(states, actions)
        rows = dict(zip(ROW_FIELDS, given.rows.T, strict=True))
        pairs = dict(zip(PAIR_FIELDS, given.pairs.T, strict=True))
        (own, other), (world, slot, _) = given.links.T, given.places.T
        branches = np.full(len(slot), Branch.STOPPED)
        for way in reversed(WAYS):
            after = pairs[f"after_{way}"]
            bumps = own[(after >= 0) & (after < BODY_ROOM) & (rows["health"][other] > 0)]
            free = (rows[f"room_{way}"] >= WALL_ROOM) & ~np.isin(np.arange(len(slot)), bumps)
            branches[free] = Branch[way.upper()]
        results, bodies = outcomes["characters"], slot < CHARACTERS
        places = world[bodies], slot[bodies]
        walking = results["animation"][places] == Animation.WALK
        results["branch"][places] = np.where(walking, branches[bodies], Branch.STOPPED)
        return outcomes
