"""Clips for the `flow` renderer: a view's recent frames, the next two, and what led to them."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from agora.errors import AgoraError
from agora.models.flow.config import FRAMES, FlowConfig
from agora.models.flow.network import Given, to_colours
from agora.models.flow.rendering import STEPS
from agora.models.flow.training import FlowBatch, FlowLearner
from agora.runtime.splits import positions_of
from agora.store.collection import Data
from agora.store.episode import Episode
from agora.tokenize.stamps import stamps
from agora.tokenize.tokens import as_scenes
from agora.world.random import derive

VALIDATION_CLIPS = 64


def fitted(config: FlowConfig, data: Data) -> FlowConfig:
    """A preset, adapted to a dataset."""
    size = data[positions_of(data, "train")[0]].size
    if size is None:
        raise AgoraError(
            f"{data.root} has no frames for a renderer to learn from: "
            "build it from a capture with frames, or with --draw"
        )
    return replace(config, size=size)


class Windows:
    """Every place in a split that has two frames after it, in a shuffled order that never ends.

    Each pass visits each place once. Memory grows with the episodes, not with the frames.
    """

    def __init__(self, data: Data, split: str, seed: int) -> None:
        self._data, self._positions, self._seed = data, positions_of(data, split), seed
        episodes = (data[position] for position in self._positions)
        self._starts, views = np.array([(e.frame_count - FRAMES, e.views) for e in episodes]).T
        self._ends = np.cumsum(self._starts.clip(0) * views)
        self.count = int(self._ends[-1])
        if not self.count:
            raise AgoraError(f"no {split} episode of {data.root} has {FRAMES + 1} frames")

    def __getitem__(self, number: int) -> tuple[Episode, int, int]:
        """An episode, a view, and the last frame before the two."""
        index = _shuffled(number % self.count, self.count, (self._seed, number // self.count))
        which = int(np.searchsorted(self._ends, index, side="right"))
        before = int(self._ends[which - 1]) if which else 0
        view, start = divmod(index - before, int(self._starts[which]))
        return self._data[self._positions[which]], view, start


class FlowFeed:
    def __init__(self, data: Data, config: FlowConfig, seed: int) -> None:
        self.config = config
        self.training, self.held_out = Windows(data, "train", seed), Windows(data, "val", 0)

    def batch(self, number: int) -> FlowBatch:
        """Different numbers share no clip until every clip has been used."""
        first = number * self.config.batch
        return self._batch(self.training, range(first, first + self.config.batch))

    def validation(self) -> Iterable[FlowBatch]:
        size = self.config.batch
        for first in range(0, min(VALIDATION_CLIPS, self.held_out.count), size):
            yield self._batch(self.held_out, range(first, first + size))

    def picture(self, learner: FlowLearner) -> np.ndarray:
        """True frames, and below them the model's: from scenes alone, or actions and history."""
        network = learner.average
        batch = self._batch(self.held_out, range(self.config.batch)).on(network.places.device)
        history, truth = batch.frames.split([self.config.history, FRAMES], dim=1)
        noise_B = history.new_full(history.shape[:1], -1 if self.config.reads == "scene" else 0)
        given, drawn = Given(history, noise_B, batch.inputs, batch.stamps), torch.randn_like(truth)
        for step in range(STEPS):  # through `forward`, which is what gathers sharded weights
            clean = network(drawn, torch.full_like(noise_B, step / STEPS), given)
            drawn = drawn.lerp(clean, 1 / (STEPS - step))
        rows = [torch.cat(list(frames[:4, -1]), dim=1) for frames in (truth, drawn)]
        return to_colours(torch.cat(rows)).cpu().numpy()

    def _batch(self, windows: Windows, numbers: range) -> FlowBatch:
        places = [windows[number] for number in numbers]
        palette = places[0][0].palette
        if any(not np.array_equal(episode.palette, palette) for episode, _, _ in places):  # type: ignore[arg-type]
            palette = None
        frames = np.stack([self._frames(*place, palette is not None) for place in places])
        scenes = np.stack([e.scene(view, at + 1, at + 1 + FRAMES) for e, view, at in places])
        return FlowBatch(
            torch.from_numpy(frames),
            None if palette is None else torch.tensor(palette),
            torch.from_numpy(scenes),
            torch.from_numpy(stamps(as_scenes(scenes))),
        )

    def _frames(self, episode: Episode, view: int, last: int, indices: bool) -> np.ndarray:
        """Where an episode has too short a past, its first frame is repeated."""
        wanted = np.arange(last + 1 - self.config.history, last + 1 + FRAMES).clip(0)
        read = episode.indices if indices else episode.frames
        frames = read(view, int(wanted[0]), int(wanted[-1]) + 1)
        return frames if len(frames) == len(wanted) else frames[wanted]


def _shuffled(index: int, count: int, key: tuple[int, int]) -> int:
    """A permutation of range(count) with no table: a Feistel network, repeated until in range."""
    half = math.ceil(count.bit_length() / 2)
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(4):
            left, right = right, left ^ derive(*key, turn, right) & mask
        if (index := left << half | right) < count:
            return index
