"""The causal network's batches: clips of one view or of all, whole or as crops."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from agora.dataset.windows import INDICES, ClipReader, Window
from agora.media.resize import resize_if_needed
from agora.models.actions import own_first
from agora.models.flow import SAMPLING_STEPS
from agora.models.flow.causal.choosing import chosen_exemplars, exemplars_for
from agora.models.flow.causal.network import context_of
from agora.models.flow.causal.sketch import Tiles
from agora.models.flow.config import STACKED, FlowConfig
from agora.models.flow.network import to_colours, to_pixels
from agora.models.learner import NetworkLearner
from agora.models.loader import WindowLoader, fit_actions, frame_size, positions_of
from agora.store.collection import Data
from agora.store.episode import Episode
from agora.tokenize.sprite_tiles import FRAME, LEFT, SIDE, SPRITE_TILES, TILE, TOP, sprite_tiles
from agora.tokenize.tokens import as_scenes

SHORT_CLIP, LONG_EVERY = 2, 4
"""Most batches are of short clips, which vary more. One in this many fills the whole context."""
INVERSE_CLIP = 4
"""The length of a short clip with inverse dynamics, which cannot use a clip's last step."""
STRETCH, CROPS_PER_STRETCH = 6, 4
"""Crops come from this many consecutive frames, which cost little more to read than one."""
ON_RARE_TILES, CENSUS_SCENES = 0.85, 1000
"""That share of crops is centred near a tile that is seldom seen: mostly a character or effect."""
ENDINGS = 1 / 16
"""Of clips that are moved to their episode's end, if the game ended it."""
MOST_JOINT_VIEWS, MOST_REWARDS, SURVEYED_EPISODES = 8, 32, 200


class CausalBatch(NamedTuple):
    frames: Tensor
    """uint8 (B, V, STACKED + T, 3, H, W)"""
    inputs: Tensor | Tiles
    outcomes: Tensor
    """(B, V, T, 1 + agents): whether the game ends, and the number of each reward. It is -1
    past the end of a short episode."""
    own_frames: bool = False
    """Whether the context is to be the model's own rollout."""
    game: int = 0
    """The number of its dataset."""

    def on(self, device: torch.device) -> "CausalBatch":
        """On a device, with frames as pixels from -1 to 1."""
        batch: CausalBatch = tree_map_only(Tensor, lambda x: x.to(device, non_blocking=True), self)
        return batch._replace(frames=to_pixels(batch.frames))


class CausalLoader(WindowLoader):
    length, needs_actions = 1, False

    def __init__(
        self, data: Data, config: FlowConfig, seed: int, game: int = 0, hidden: bool = False
    ) -> None:
        """`game` is the dataset's number in a mixture. If `hidden`, its actions are never read."""
        self.reads_tokens, self._game, self._hidden = config.reads == "scene", game, hidden
        super().__init__(data, config, seed)

    @staticmethod
    def fit_config(config: FlowConfig, data: Data) -> FlowConfig:
        config = replace(config, size=frame_size(data))
        if config.reads == "scene":
            return config
        positions = positions_of(data, "train")
        episodes = [data[n] for n in positions[:: -(-len(positions) // SURVEYED_EPISODES)]]
        views = int(min(data.lengths(None)[1].min(), MOST_JOINT_VIEWS))
        # In play, view v is agent v's, so a second camera on one agent is drawn alone.
        views = views if all(e.slots[:views] == tuple(range(views)) for e in episodes) else 1
        reader = ClipReader(data)
        paid = np.concatenate([_rewards(reader, e, 0, e.frame_count - 1).ravel() for e in episodes])
        config = replace(config, views=views, rewards=_reward_values(paid), **fit_actions(data))
        alone = config.joint_views == 1
        return replace(config, exemplars=exemplars_for(episodes, alone * config.exemplars))

    def fitted_weights(self) -> dict[str, Tensor]:
        if not self.config.exemplars:
            return {}
        chosen = chosen_exemplars(self.data.split("train"), self.config.exemplars)
        return chosen.state_dict(prefix="ema.exemplars.")

    def remarks(self) -> list[str]:
        count = self.config.exemplars
        return [f"It keeps {count:,} training frames, to restore its moving view."] * bool(count)

    def batch(self, number: int) -> CausalBatch:
        config, random = self.config, np.random.default_rng([self.seed, number])
        long = bool(config.cached) and number % LONG_EVERY == LONG_EVERY - 1
        batch = self._batch(self.draw("train", number, self.seed), long, random)
        return batch._replace(own_frames=random.random() < config.own_rollouts)

    def collate(self, windows: list[Window]) -> CausalBatch:
        return self._batch(windows, False, np.random.default_rng(windows[0].start))

    def _batch(self, windows: list[Window], long: bool, random: np.random.Generator) -> CausalBatch:
        """`batch` counts short clips of one view. Longer or wider ones are fewer."""
        config, short = self.config, 1 if self.reads_tokens else SHORT_CLIP
        short = INVERSE_CLIP if config.inverse_dynamics else short
        length = config.cached + 1 if long else short
        count = max(len(windows) * short // (length * config.joint_views), 1)
        if self.reads_tokens:
            return self._crops(windows, count, length, random)
        clips = [self._clip(_placed(x, length, random), length) for x in windows[:count]]
        frames, actions, outcomes = (
            torch.from_numpy(np.stack(x)) for x in zip(*clips, strict=True)
        )
        return CausalBatch(frames.movedim(-1, 3).contiguous(), actions, outcomes, game=self._game)

    def _clip(self, window: Window, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (episode, view, start), config = window, self.config
        views = range(config.views) if config.joint_views > 1 else [view]
        steps = min(length, episode.frame_count - 1 - start)
        read = self.reader.read(episode, views, start + 1 - STACKED, STACKED + steps, ["frames"])
        frames = resize_if_needed(
            read["frames"].reshape(-1, *read["frames"].shape[2:]), config.size
        )
        frames = frames.reshape(-1, len(views), *frames.shape[1:])
        padding = np.arange(STACKED + length).clip(max=STACKED + steps - 1)
        actions, outcomes = self._actions(window, steps, length), self._outcomes(window, steps)
        slots = [episode.slots[view] for view in views]
        rolled = [np.c_[outcomes[:, 0], np.roll(outcomes[:, 1:], -n, axis=1)] for n in slots]
        return (
            frames[padding].swapaxes(0, 1),
            np.stack([own_first(actions, slot) for slot in slots]),
            np.pad(rolled, ((0, 0), (0, length - steps), (0, 0)), constant_values=-1),
        )

    def _actions(self, window: Window, steps: int, length: int) -> np.ndarray:
        """Those of a clip and of some frames before it, with NaN outside the episode."""
        game, earlier = self.config.games[self._game], max(self.config.recent, 1)
        ticks, known = (game.stride,) * (game.stride > 1), min(earlier, window.start)
        shape = earlier + length, *ticks, game.agents, len(game.choices)
        actions, first = np.full(shape, np.nan, np.float32), window.start - known
        if not self._hidden:
            taken = self.actions(window._replace(start=first), known + steps, self.absent)
            actions[earlier - known : earlier + steps] = taken
        return actions

    def _outcomes(self, window: Window, steps: int) -> np.ndarray:
        if self._game:
            return np.zeros((steps, 1 + self.config.agents), int)
        episode, _, start = window
        paid = _rewards(self.reader, episode, start, steps)
        last = np.arange(start, start + steps) == episode.frame_count - 2
        numbers = np.abs(paid[..., None] - np.array(self.config.rewards)).argmin(-1)
        return np.c_[last & (episode.end == "terminated"), numbers]

    def _crops(
        self, windows: list[Window], count: int, length: int, random: np.random.Generator
    ) -> CausalBatch:
        size = np.minimum(self.config.crop or self.config.size, self.config.size)
        span, crops, tiles = length + STRETCH - 1, [], []
        for number in range(count):
            if number % CROPS_PER_STRETCH == 0:
                frames, palette, placed = self._scenes(_placed(windows[number], span), span)
                subjects = placed[placed[:, FRAME] < STRETCH]
                odds = self._rarity[subjects[:, TILE]]
            first, centre = random.integers(STRETCH), random.integers(self.config.size)
            if len(subjects) and random.random() < ON_RARE_TILES:
                subject = random.choice(subjects, p=odds / odds.sum())
                first, centre = subject[FRAME], subject[LEFT : TOP + 1] + SIDE // 2
                centre = centre + random.integers(-size // 4, size // 4 + 1)
            left, top = np.clip(centre - size // 2, 0, self.config.size - size)
            crop = frames[
                first : first + STACKED + length, top : top + size[1], left : left + size[0]
            ]
            crops.append(crop if palette is None else palette.take(crop, axis=0))
            moved = placed.astype(np.int32)
            moved[:, [FRAME, LEFT, TOP]] -= first, left, top
            places = moved[:, [FRAME, LEFT, TOP]]
            moved[:, FRAME] += number * length
            tiles.append(moved[((places > (-1, -SIDE, -SIDE)) & (places < (length, *size))).all(1)])
        pictures = torch.from_numpy(np.stack(crops)[:, None]).movedim(-1, 3).contiguous()
        return CausalBatch(
            pictures,
            Tiles(torch.from_numpy(np.concatenate(tiles))),
            torch.zeros(count, 1, length, 1),
        )

    def _scenes(
        self, window: Window, length: int
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Frames, their palette if they are indices, and tiles. The last is repeated if need be."""
        episode, steps = window.episode, min(length, window.episode.frame_count - 1 - window.start)
        padding = np.arange(STACKED + length).clip(max=STACKED + steps - 1)
        key = "frames" if episode.palette is None else INDICES
        frames = self.stream(window, key, 1 - STACKED, 1 + steps)[padding]
        scenes = self.stream(window, "scene", 1, 1 + steps)[padding[STACKED:] - STACKED]
        return frames, episode.palette, sprite_tiles(as_scenes(scenes))

    @functools.cached_property
    def _rarity(self) -> np.ndarray:
        """For each tile, from how often it is in some training scenes."""
        windows = self.windows["train"]
        some = (windows[n] for n in range(0, len(windows), -(-len(windows) // CENSUS_SCENES)))
        seen = [sprite_tiles(as_scenes(self.stream(window, "scene", 1, 2))) for window in some]
        return 1 / (1 + np.bincount(np.concatenate(seen)[:, TILE], minlength=SPRITE_TILES))

    def picture(self, learner: NetworkLearner) -> np.ndarray:
        """True frames, and below them the model's: from scenes alone, or actions and history."""
        batch = self.collate(self.draw("val", 0, 0)).on(learner.ema.device)
        past, truth = batch.frames[:, :, :-1], batch.frames[:, :, STACKED:]
        noise = past.new_full(past.shape[:3], -1 if self.reads_tokens else 0)
        context = context_of(past, noise, batch.inputs, batch.game)
        drawn = learner.ema.sample(context, None, torch.randn_like(truth), SAMPLING_STEPS)[0].frames
        rows = [torch.cat(list(frames[:4, 0, -1]), dim=2) for frames in (truth, drawn)]
        return to_colours(torch.cat(rows, dim=1)).movedim(0, 2).cpu().numpy()


def _placed(window: Window, length: int, random: np.random.Generator | None = None) -> Window:
    """Moved so that `length` steps fit, and now and then to the end, which is otherwise rare."""
    last = max(window.episode.frame_count - 1 - length, 0)
    to_end = random is not None and window.episode.end == "terminated" and random.random() < ENDINGS
    return window._replace(start=last if to_end else min(max(window.start - length // 2, 0), last))


def _rewards(reader: ClipReader, episode: Episode, start: int, steps: int) -> np.ndarray:
    """(steps, agents), summed over each frame's ticks."""
    clip = reader.read(episode, (), start, steps, ["present", "reward"])
    agents = clip["present"].shape[1]
    paid = clip.get("reward", np.zeros((steps * episode.stride, agents)))
    return np.nan_to_num(paid).reshape(steps, episode.stride, agents).sum(axis=1)


def _reward_values(paid: np.ndarray) -> tuple[float, ...]:
    """All of them if they are few, and otherwise quantiles of them and of the distinct ones."""
    values = np.unique(paid)
    if len(values) > MOST_REWARDS:
        quantiles = functools.partial(
            np.quantile, q=np.linspace(0, 1, MOST_REWARDS // 2), method="nearest"
        )
        values = np.union1d(quantiles(paid), quantiles(values))
    return tuple(float(f"{value:.7g}") for value in values)
