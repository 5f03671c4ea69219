"""A tiny game that is not agora's: two squares, each moved by one agent."""

import numpy as np

import agora

AGENTS = ("red", "blue")
MOVES = ("NOOP", "LEFT", "RIGHT", "UP", "DOWN")
WIDTH, HEIGHT, SIDE = 32, 24, 4

_STEPS = np.array([(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2)])
_LIMITS = np.array([WIDTH, HEIGHT]) - SIDE
_COLOURS = ((255, 60, 40), (40, 120, 255))


def moved(places, moves):
    return np.clip(places + _STEPS[moves], 0, _LIMITS)


def draw(places):
    """Each agent's view: both squares, on a floor of its own shade."""
    frames = np.empty((len(AGENTS), HEIGHT, WIDTH, 3), np.uint8)
    frames[0], frames[1] = 20, 60
    for (x, y), colour in zip(places, _COLOURS, strict=True):
        frames[:, y : y + SIDE, x : x + SIDE] = colour
    return frames


def record(path, episodes=12, ticks=24, first=0):
    with agora.Recorder(path, fps=10, agents=AGENTS, action_space=MOVES) as recorder:
        for level in range(first, first + episodes):
            random = np.random.default_rng(level)
            places = random.integers(0, _LIMITS // 2, (2, 2)) * 2
            with recorder.episode(draw(places), _state(places), f"level {level}") as episode:
                for tick in range(ticks):
                    moves = random.integers(0, len(MOVES), 2)
                    places = moved(places, moves)
                    reward, last = places[:, 0] / WIDTH, tick == ticks - 1
                    episode.step(moves, draw(places), _state(places), reward, truncated=last)


def _state(places):
    return {"entity": AGENTS, "x": places[:, 0], "y": places[:, 1]}
