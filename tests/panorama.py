"""A view that turns about in a room, which is the same in each episode unless it is repainted."""

import numpy as np
from PIL import Image

import agora
from tests.commands import result_of

SIDE, AROUND, STEP = 32, 128, 2


def room(seed=0):
    colours = np.random.default_rng(seed).integers(256, size=(4, 16, 3), dtype=np.uint8)
    wide = Image.fromarray(np.tile(colours, (1, 3, 1))).resize((3 * AROUND, SIDE), Image.BICUBIC)
    return np.array(wide)[:, AROUND : 2 * AROUND]


def view(walls, place):
    return np.roll(walls, -place, axis=1)[:, :SIDE]


def dataset(path, repainted=False, episodes=24):
    random = np.random.default_rng(0)
    with agora.Recorder(path / "capture", action_space=2) as recorder:
        for number in range(episodes):
            walls, place = room(number * repainted), random.integers(AROUND)
            with recorder.episode(view(walls, place), group=number) as episode:
                for action in random.integers(2, size=5).repeat(8):
                    place += STEP * (2 * action - 1)
                    episode.step(action, view(walls, place))
    result_of("build-dataset", path / "capture", "--out", path / "dataset", "--workers", 1)
    return path / "dataset"
