"""Arm: two joints, seen from above. Its fingertip must reach a puck and push it onto a goal."""

import cmath

import numpy as np

from agora.tasks.robot import Pen, Robot

LINK, FINGER, PUCK, GOAL = 0.5, 0.04, 0.08, 0.07
"""Metres: each link's length, two radii, and how near the goal the puck's centre must come."""
JOINT_STEP, SUBSTEPS = 0.12, 4
"""Radians that a joint turns in a step, at full command."""
LOWEST, HIGHEST = (-1.3, 0.15), (2.4, 2.9)


class Arm(Robot):
    """The commands are the speeds of the shoulder and the elbow. The links pass above the puck.

    The rewards add up to the share of the puck's way that it has gone, and 1 more for success.
    """

    max_cycles = 80

    @property
    def elbow(self) -> complex:
        return cmath.rect(LINK, self.joints[0])

    @property
    def finger(self) -> complex:
        return self.elbow + cmath.rect(LINK, self.joints.sum())

    def _place(self, random: np.random.Generator) -> None:
        def somewhere() -> complex:
            return cmath.rect(random.uniform(0.48, 0.72), random.uniform(1.05, 2.1))

        while True:
            self.joints = random.uniform((-0.3, 1.2), (1.2, 2.5))
            self.puck, self.goal = somewhere(), somewhere()
            self._way = abs(self.puck - self.goal)
            if self._way > 0.25 and abs(self.finger - self.puck) > 0.2:
                return

    def _move(self, commands: np.ndarray) -> tuple[float, bool, bool]:
        before = abs(self.puck - self.goal)
        for _ in range(SUBSTEPS):
            self.joints = (self.joints + commands * JOINT_STEP / SUBSTEPS).clip(LOWEST, HIGHEST)
            if 0 < abs(gap := self.puck - self.finger) < FINGER + PUCK:
                self.puck = self.finger + gap / abs(gap) * (FINGER + PUCK)
        solved = (left := abs(self.puck - self.goal)) < GOAL
        return (before - left) / self._way + solved, solved, False

    def _picture(self) -> np.ndarray:
        art = self.art
        pen = Pen(art.ground, (-0.65, -0.2), 1.3)
        pen.disc(0, 0.1, art.marks)
        pen.disc(self.goal, GOAL + 0.03, art.goal)
        pen.disc(self.puck, PUCK, art.thing)
        pen.line(0, self.elbow, 0.06, art.body)
        pen.line(self.elbow, self.finger, 0.045, art.body)
        pen.disc(self.elbow, 0.045, art.body)
        pen.disc(self.finger, FINGER, art.tip)
        return pen.picture()
