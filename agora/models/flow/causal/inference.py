"""A trained causal network as a `Renderer`, which can also step many games at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora.models.actions import own_first
from agora.models.flow import OWN_NOISE, SAMPLING_STEPS
from agora.models.flow.causal.exemplars import MOTIONS, Anchor
from agora.models.flow.causal.network import CausalNetwork, Denoised, KVCache, context_of
from agora.models.flow.causal.sketch import Tiles
from agora.models.flow.config import STACKED
from agora.models.flow.network import to_colours, to_pixels
from agora.models.flow.sampling import Precision, check_inputs, check_steps
from agora.models.precision import in_float32
from agora.tokenize.sprite_tiles import sprite_tiles
from agora.tokenize.tokens import as_scenes


class Memory(NamedTuple):
    """One view's past, on the network's device. It has the same size after any number of frames."""

    frames: Tensor
    """(STACKED, 3, H, W)"""
    noise: Tensor
    doubt: Tensor
    held: Tensor
    """These two are an `Anchor`, and the rest a `KVCache`."""
    keys_values: Tensor
    seen: Tensor
    actions: Tensor
    pictures: Tensor


class TruePast(NamedTuple):
    """Frames and the inputs between them, which become a `Memory` once all views are known."""

    frames: np.ndarray
    inputs: np.ndarray


Past = Memory | TruePast | None


class CausalRenderer:
    frames_per_call = 1
    action_space: dict[str, int | None] | None = None
    """Of the game that it learned, if it reads actions."""

    def __init__(self, network: CausalNetwork, steps: int = SAMPLING_STEPS) -> None:
        check_steps(steps)
        self.network, self.steps, self.config = network.eval(), steps, network.config
        self.size, self.reads, self.context = (
            self.config.size,
            self.config.reads,
            self.config.history,
        )
        self.agents, self.stride = self.config.agents, self.config.stride
        self.joint_views, self._device = self.config.joint_views, network.device
        self._precision = Precision(network.blocks, self._device)
        self._sample: Callable[..., tuple[Tensor, ...]] = self._precision.graphed(self.sample)
        self._random, self._seed = torch.Generator(self._device), 0
        self._views: dict[int, Past] = {}
        self._results: tuple[np.ndarray, np.ndarray] | None = None
        self.reset()

    def reseed(self, seed: int) -> None:
        self._seed = seed
        self._random.manual_seed(seed)

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        if views is None:
            self._views.clear()
            self._random.manual_seed(self._seed)
            views = range(0 if frames is None else len(frames))
        for row, view in enumerate(views):
            self._views[view] = None if frames is None else TruePast(frames[row, None], np.empty(0))

    def prime(self, frames: np.ndarray, actions: np.ndarray) -> None:
        self._views = dict(enumerate(map(self.remember, frames, actions)))

    def remember(self, frames: np.ndarray, actions: np.ndarray) -> TruePast:
        kept = min(self.context, len(frames))
        return TruePast(frames[-kept:].copy(), actions[len(actions) + 1 - kept :].copy())

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        check_inputs(self.config, inputs, 1)
        game = [self._views.get(view) for view in range(len(inputs))]
        [after], frames, rewards, ends = self.step_games([game], inputs[None, :, 0])
        self._views |= dict(enumerate(after))
        if self.reads == "actions":
            self._results = rewards[None].repeat(len(game), 0), ends[None].repeat(len(game), 0)
        return frames[0, :, None]

    def results(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._results

    @torch.no_grad()
    def step_games(
        self, games: Sequence[Sequence[Past]], inputs: np.ndarray
    ) -> tuple[list[list[Any]], np.ndarray, np.ndarray, np.ndarray]:
        """G games of V views: their new memories, frames (G, V, H, W, 3), rewards and ends."""
        count, views = inputs.shape[:2]
        with self._precision.autocast():
            rows = [memory for game in games for memory in self._memories(game)]
            past = Memory._make(
                self._grouped(torch.stack(x), views) for x in zip(*rows, strict=True)
            )
            noise = torch.empty_like(past.frames[:, :, :1]).normal_(generator=self._random)
            given = self._grouped(self._inputs(inputs[:, :, None]), views)
            outcome, *after = (x.flatten(0, 1) for x in self._sample(noise, given, *past))
        rows = list(map(Memory._make, zip(*after, strict=True)))
        frames = to_colours(after[0][:, -1]).movedim(1, 3).contiguous().cpu().numpy()
        return (
            [rows[n * views : (n + 1) * views] for n in range(count)],
            frames.reshape(count, views, *frames.shape[1:]),
            *self._outcomes(outcome.view(count, views, -1).cpu().numpy()),
        )

    def sample(self, noise: Tensor, inputs: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """From a batch of `Memory` to the outcome and the next one. Nothing in it reads a value."""
        frames, levels, doubt, held, *cache = past
        context = context_of(frames, levels, inputs)
        found, later = self.network.sample(context, KVCache(*cache), noise, self.steps)
        assert later is not None
        drawn = found.frames
        if self.config.exemplars:
            with in_float32(drawn):
                drawn, (doubt, held) = self._restored(found, Anchor(doubt, held))
        frames = torch.cat([frames[:, :, 1:], drawn], dim=2)
        levels = torch.cat([levels[:, :, 1:], torch.full_like(levels[:, :, :1], OWN_NOISE)], dim=2)
        return found.outcome, frames, levels, doubt, held, *later

    def _restored(self, found: Denoised, anchor: Anchor) -> tuple[Tensor, Anchor]:
        assert found.flow is not None
        frames, (width, height) = found.frames.flatten(0, 2), self.size
        padded = [side * self.config.patch for side in self.config.grid]
        flow = F.interpolate(found.flow, padded, mode="bilinear")[..., :height, :width]
        frames, after = self.network.exemplars(
            frames, flow, Anchor._make(x.flatten(0, 1) for x in anchor)
        )
        return frames.view_as(found.frames), Anchor._make(map(Tensor.view_as, after, anchor))

    def _grouped(self, rows: Tensor, views: int) -> Tensor:
        """From a row for each view to (B, V, ...). Views that attend to each other share B."""
        return rows.unflatten(0, (-1, views if self.joint_views > 1 else 1))

    def _inputs(self, inputs_GVT: np.ndarray) -> Tensor:
        """A row for each view: its actions with its own first, or the sketch of its scenes."""
        if self.reads == "actions":
            rows = [own_first(x, view) for game in inputs_GVT for view, x in enumerate(game)]
            return torch.tensor(np.stack(rows), dtype=torch.float, device=self._device)
        scenes, (width, height) = as_scenes(inputs_GVT), self.size
        tiles = Tiles(torch.from_numpy(sprite_tiles(scenes)).to(self._device))
        sketches: Tensor = self.network.sketch(tiles, len(scenes), height, width)
        return sketches.unflatten(0, (-1, inputs_GVT.shape[2]))

    def _memories(self, game: Sequence[Past]) -> list[Memory]:
        true = [past for past in game if isinstance(past, TruePast)]
        if len(true) == len(game) and len({len(past.frames) for past in true}) == 1:
            return self._encoded(true)
        # After some views are reset, each of those has one frame or none.
        return [
            past if isinstance(past, Memory) else self._start(past and past.frames[-1:])
            for past in game
        ]

    def _start(self, frames: np.ndarray | None) -> Memory:
        """With the last of these frames, or with none, and nothing in the cache."""
        (width, height), device = self.size, self._device
        known = np.zeros((1, height, width, 3), np.uint8) if frames is None else frames
        latest = known[np.arange(len(known) - STACKED, len(known)).clip(0)]
        pixels = to_pixels(torch.tensor(latest, device=device)).movedim(3, 1)
        noise = torch.full([STACKED], -1.0 if frames is None else 0.0, device=device)
        doubt = pixels.new_full((1, height, width), float(frames is None))
        anchor = doubt[: self.config.exemplars], pixels.new_zeros(1 + MOTIONS)
        return Memory(pixels, noise, *anchor, *(x[0, 0] for x in self.network.empty_cache(1, 1)))

    def _encoded(self, game: Sequence[TruePast]) -> list[Memory]:
        """One pass over all the true frames fills the cache."""
        starts, views = [self._start(past.frames) for past in game], len(game)
        frames, inputs = (np.stack(x) for x in zip(*game, strict=True))
        if not self.config.cached or not (steps := frames.shape[1] - 1):
            return starts
        pixels = to_pixels(
            torch.tensor(frames[:, np.arange(-1, steps).clip(0)], device=self._device)
        )
        pixels = self._grouped(pixels.movedim(4, 2), views)
        given = self._grouped(self._inputs(inputs[None]), views)
        context = context_of(pixels, pixels.new_zeros(pixels.shape[:3]), given)
        cache = self.network.encode(context, self.network.empty_cache(*pixels.shape[:2]))[1]
        assert cache is not None
        rows = zip(starts, *(x.flatten(0, 1).float() for x in cache), strict=True)
        return [Memory(*start[:4], *cached) for start, *cached in rows]

    def _outcomes(self, logits_GV: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest. An agent's reward is read in its own view, and the end in the first."""
        (count, views), config = logits_GV.shape[:2], self.config
        if self.reads == "scene":
            return np.zeros((count, 0)), np.zeros(count, bool)
        paid = logits_GV[..., 1:].reshape(count, views, config.agents, -1).argmax(-1)
        numbers = np.concatenate([paid[:, : config.agents, 0], paid[:, 0, views:]], axis=1)
        return np.array(config.rewards)[numbers], logits_GV[:, 0, 0] > 0
