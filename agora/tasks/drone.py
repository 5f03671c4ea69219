"""Drone: a planar quadrotor, seen from the side, which must fly through a row of gates."""

import cmath
import math

import numpy as np

from agora.tasks.robot import Pen, Robot

GATES, SPACING, OPENING, CEILING, RADIUS = 6, 5.0, 2.0, 8.0, 0.35
"""The last four are metres."""
GRAVITY, THRUST, DRAG = 9.8, 6.0, 0.5
"""The thrust, in m/s², is gravity's and up to this much more or less. Drag is a rate."""
MOST_TILT, TILT_RATE = 0.6, 8.0
SECONDS, SUBSTEPS = 0.1, 4


class Drone(Robot):
    """The commands are thrust, and the forward tilt that its attitude loop should hold.

    Each gate pays 1. To touch a post, the floor or the ceiling ends the flight.
    """

    max_cycles = 150

    def _place(self, random: np.random.Generator) -> None:
        self.heights, self.passed = random.uniform(2, CEILING - 2, GATES), 0
        self.place, self.tilt = complex(0, random.uniform(2.5, CEILING - 2.5)), 0.0
        self.velocity = complex(*random.uniform(-0.5, 0.5, 2))

    def _move(self, commands: np.ndarray) -> tuple[float, bool, bool]:
        seconds, before, crashed = SECONDS / SUBSTEPS, self.passed, False
        for _ in range(SUBSTEPS):
            self.tilt += (MOST_TILT * commands[1] - self.tilt) * TILT_RATE * seconds
            lift = cmath.rect(GRAVITY + THRUST * commands[0], math.pi / 2 - self.tilt)
            self.velocity += (lift - GRAVITY * 1j - DRAG * self.velocity) * seconds
            self.place += self.velocity * seconds
            if crashed := self._touches():
                break
            self.passed = min(max(self.passed, int(self.place.real / SPACING)), GATES)
        return float(self.passed - before), self.passed == GATES, crashed

    def _touches(self) -> bool:
        gate, height = min(max(round(self.place.real / SPACING), 1), GATES), self.place.imag
        inside = max(OPENING / 2 - abs(height - self.heights[gate - 1]), 0)
        post = math.hypot(self.place.real - gate * SPACING, inside)
        return bool(min(post, height, CEILING - height) < RADIUS)

    def _picture(self) -> np.ndarray:
        art, left = self.art, self.place.real - 1.5
        pen = Pen(art.ground, (left, 0), CEILING)
        for x in range(math.floor(left), math.ceil(left + CEILING) + 1):
            pen.line(x, x + CEILING * 1j, 0.1 * (x % 2) + 0.04, art.marks)
        for gate, height in enumerate(self.heights, 1):
            for side in (-1j, 1j):
                edge = complex(gate * SPACING, height) + side * OPENING / 2
                pen.line(edge, edge + side * CEILING, 0.3, art.thing)
                pen.disc(edge + side * 0.25, 0.25, art.goal)
        arm = cmath.rect(0.5, -self.tilt)
        pen.line(self.place - arm, self.place + arm, 0.2, art.body)
        for rotor in (self.place - arm, self.place + arm):
            pen.disc(rotor + 0.25j * arm, 0.17, art.tip)
        return pen.picture()
