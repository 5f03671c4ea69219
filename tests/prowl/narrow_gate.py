"""A second world for PROWL, with continuous actions: three agents must pass a narrow gate.

A state is their positions, (3, 2), and an action their velocities. A wall runs along x = 0.
"""

import numpy as np

AGENTS, FEATURES = 3, 4
SPEED, GATE, BODY, GOAL = 0.1, 0.3, 0.1, 0.3


def intended(actions):
    return SPEED * np.clip(actions, -1, 1)


def rules(states, actions):
    """Which of the two components of each agent's step happen."""
    ahead = states + intended(actions)
    at_wall = (states[..., 0] < 0) & (ahead[..., 0] >= 0) & (abs(ahead[..., 1]) > GATE)
    gaps = np.linalg.norm(ahead[:, :, None] - states[:, None], axis=-1) + np.eye(AGENTS)
    queueing = ((gaps < BODY) & (states[:, None, :, 0] > states[:, :, None, 0])).any(axis=2)
    return np.stack([~at_wall & ~queueing, abs(ahead[..., 1]) < 1], axis=-1)


class PlainWorld:
    """No more than `World` asks for."""

    def restore(self, state):
        self.states = state[None].copy()

    def step(self, actions):
        return RealWorld().step_all(self.states, actions[None])[0]

    def save(self):
        return self.states[0].copy()


class RealWorld:
    def __init__(self):
        self.steps = 0

    def step_all(self, states, actions):
        self.steps += len(states)
        moves = rules(states, actions)
        states += intended(actions) * moves
        return moves


class PatchyModel:
    """Knows the rules, except in some cells of a grid. There it lets everything through, until it
    has been trained on `LESSONS` steps that were blocked in that cell."""

    CELLS, LESSONS = 4, 3

    def __init__(self, faulty=True):
        self.seen = np.full((self.CELLS, self.CELLS), 0 if faulty else self.LESSONS)
        self.steps, self.batches = 0, []

    def cells(self, states):
        places = np.clip((states + 1) / 2 * self.CELLS, 0, self.CELLS - 1).astype(int)
        return places[..., 0], places[..., 1]

    def step_all(self, states, actions):
        self.steps += len(states)
        moves = rules(states, actions) | (self.seen[self.cells(states)] < self.LESSONS)[..., None]
        states += intended(actions) * moves
        return moves

    def fit(self, steps):
        self.batches.append(steps)
        blocked = ~steps.outcomes.all(axis=-1)
        np.add.at(self.seen, self.cells(steps.states[blocked]), 1)
        return float(blocked.mean())

    def state(self):
        return {"seen": self.seen}

    def load(self, state):
        self.seen = state["seen"].copy()


class NarrowGate:
    interval, ticks = 1, 32

    def begin(self, seeds):
        randoms = map(np.random.default_rng, seeds)
        return np.array(
            [random.uniform((-0.6, -0.9), (-0.1, 0.9), (AGENTS, 2)) for random in randoms]
        )

    def reset(self, states, seed):
        pass

    def observe(self, states):
        seen = np.concatenate([2 * states, np.sign(states)], axis=-1)
        return seen.astype(np.float32), states[..., 0] < GOAL

    def act(self, states, choices):
        return choices.astype(float)

    def rewards(self, before, after):
        return 5 * (way_left(before) - way_left(after))

    def results(self, states):
        return np.where((states[..., 0] >= GOAL).all(axis=1), 1, np.nan)


def way_left(states):
    x, y = states[..., 0], states[..., 1]
    return np.where(x < 0, np.hypot(x, y) + GOAL, GOAL - x)


def distance(predicted, true):
    return np.linalg.norm(predicted - true, axis=-1)
