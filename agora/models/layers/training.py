"""The `layers` renderer's batches, loss and preset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agora.base.errors import AgoraError
from agora.base.kernel import allocating_kernel, kernel
from agora.models.layers.inference import FIRST_ROWS, LayersRenderer, trim
from agora.models.layers.lighting import CELL_PIXELS, GAINS, LEVELS
from agora.models.layers.packing import unpacked
from agora.models.layers.passes import (
    BLAME,
    CHANNELS,
    CROP,
    OPACITY,
    STARTS,
    Crops,
    Sprites,
    Tape,
    backward,
    forward,
    subtract_from,
    tape_room,
    update,
)
from agora.models.learner import Learner, Metrics, Recipe
from agora.models.loader import PooledLoader, frame_size
from agora.models.saved import Positive, Share
from agora.store.collection import Data
from agora.store.episode import Episode
from agora.store.streams import CHUNK_ROWS
from agora.tokenize.placement import MOST_PLACEMENTS, PLACEMENT, place
from agora.tokenize.sprites import BOXES, GROUND_BOX, SPRITES, Family
from agora.tokenize.tokens import HEIGHT, WIDTH
from agora.world.records import Records

STRETCH = CHUNK_ROWS
STRETCHES_PER_POOL = 128
INHERITED_TRUST = 4
"""Of a pixel from another run, so that its first steps are not as long as a blank one's."""
CENSUS_POOLS = 10
"""How many pools' worth of scenes are read, once, to learn which sprites are rare."""


@dataclass(frozen=True, kw_only=True)
class LayersConfig:
    batch: Positive = 4
    """Crops per step."""
    rarity: Share = 0.8
    """A sprite that the data shows n times is a crop's subject in proportion to n ** (1 - this)."""


class Stretch(NamedTuple):
    """Some consecutive frames of a view."""

    episode: Episode
    view: int
    start: int
    placements: Records
    ends: np.ndarray
    """Where each frame's placements end."""


class LayersLoader(PooledLoader):
    """Crops of frames, centred on rare sprites more often than on common ones."""

    reads_tokens = True
    steps_per_pool = 512
    validation_steps = 128

    def __init__(self, data: Data, config: LayersConfig, seed: int) -> None:
        super().__init__(data, config, seed)
        size = frame_size(data)
        if size != (WIDTH, HEIGHT):
            raise AgoraError(
                f"layers learns from {WIDTH}x{HEIGHT} frames, and those of {data.root} are "
                f"{size[0]}x{size[1]}: build it without --size"
            )
        self._sprite_weights: np.ndarray | None = None

    def pool(self, positions: Sequence[int], steps: int, random: np.random.Generator) -> list[Any]:
        stretches = list(self._stretches(positions, random))
        weights = [self.sprite_weights()[each.placements["sprite"]] for each in stretches]
        totals = np.array([each.sum() for each in weights])
        counts = random.multinomial(steps * self.config.batch, totals / totals.sum())
        crops = []
        for stretch, weight, count in zip(stretches, weights, counts, strict=True):
            subjects = np.sort(random.choice(len(weight), count, p=weight / weight.sum()))
            crops += _crops(stretch, subjects, random)
        batches = []
        for chosen in random.permutation(len(crops)).reshape(steps, -1):
            placements, pictures = zip(*(crops[index] for index in chosen), strict=True)
            joined = np.frombuffer(bytearray().join(placements), PLACEMENT)
            ends = np.cumsum([len(each) // PLACEMENT.itemsize for each in placements])
            batches.append(Crops(joined, ends, np.stack(pictures)))
        return batches

    def picture(self, learner: Learner) -> np.ndarray:
        """A true frame, and to its right the model's."""
        episode = self.data[self.splits["val"][0]]
        frame = episode.frame_count // 2
        renderer = LayersRenderer({name: x.numpy() for name, x in learner.export().items()})
        drawn = renderer.draw(episode.scene(0, frame, frame + 1))
        return np.concatenate([episode.frames(0, frame, frame + 1)[0], drawn[0]], axis=1)

    def sprite_weights(self) -> np.ndarray:
        """Each sprite's weight as a crop's subject."""
        if self._sprite_weights is None:
            counts, random = np.full(len(SPRITES), 8.0), np.random.default_rng(self.seed)
            for _ in range(CENSUS_POOLS):
                for stretch in self._stretches(self.splits["train"], random):
                    counts += np.bincount(stretch.placements["sprite"], minlength=len(SPRITES))
            area = BOXES[:, 0].astype(float) * BOXES[:, 1] / CROP**2
            self._sprite_weights = counts**-self.config.rarity * area.clip(0.3, None)
        return self._sprite_weights

    def _stretches(
        self, positions: Sequence[int], random: np.random.Generator
    ) -> Iterator[Stretch]:
        for position in random.choice(positions, STRETCHES_PER_POOL):
            episode = self.data[int(position)]
            view = int(random.integers(episode.views))
            start = int(random.integers(episode.frame_count)) // STRETCH * STRETCH
            scenes = episode.scene(view, start, min(start + STRETCH, episode.frame_count))
            yield Stretch(episode, view, start, *_place_all(scenes))


def _crops(
    stretch: Stretch, subjects: np.ndarray, random: np.random.Generator
) -> list[tuple[bytes, np.ndarray]]:
    """A crop round each subject: the placements that touch it, and its pixels."""
    if not len(subjects):
        return []
    chosen = stretch.placements[subjects]
    corners = np.stack([chosen["left"], chosen["top"]], axis=1)
    # Anywhere that covers a small box, or lies within a large one. Half of the crops are flush
    # with an edge, which few others would show.
    slack = BOXES[chosen["sprite"], :2] - CROP
    corners = corners + (random.uniform(-0.5, 1.5, slack.shape).clip(0, 1) * slack).astype(np.int64)
    corners = corners.clip(0, (WIDTH - CROP, HEIGHT - CROP))
    frames = np.searchsorted(stretch.ends, subjects, side="right")
    starts, episode = np.concatenate([[0], stretch.ends]), stretch.episode
    palette, crops = episode.palette, []
    first, last = stretch.start + int(frames[0]), stretch.start + int(frames[-1])
    pictures = episode.stream("frames", stretch.view, first, last + 1)
    for frame, (left, top) in zip(frames, corners.tolist(), strict=True):
        picture = pictures[frame - frames[0], top : top + CROP, left : left + CROP]
        picture = picture.copy() if palette is None else np.take(palette, picture, axis=0)
        placements = stretch.placements[starts[frame] : starts[frame + 1]].copy()
        crops.append((placements[: _keep_touching(placements, left, top)].tobytes(), picture))
    return crops


@allocating_kernel
def _place_all(scenes: np.ndarray) -> tuple[Records, np.ndarray]:
    placements = np.empty(len(scenes) * MOST_PLACEMENTS, PLACEMENT)
    ends, count = np.empty(len(scenes), np.int64), 0
    for frame in range(len(scenes)):
        count += place(scenes[frame], placements[count : count + MOST_PLACEMENTS])
        ends[frame] = count
    return placements[:count].copy(), ends


@kernel
def _keep_touching(placements: Records, left: int, top: int) -> int:
    """Move those that touch a crop to the front, relative to it, and count them."""
    count = 0
    for entry in placements:
        entry.left, entry.top = entry.left - left, entry.top - top
        if (
            -BOXES[entry.sprite, 0] < entry.left < CROP
            and -BOXES[entry.sprite, 1] < entry.top < CROP
        ):
            placements[count] = entry
            count += 1
    return count


class LayersLearner(Learner):
    """Autograd has no part in it: the optimiser runs the backward pass of the latest loss."""

    cpu_only = True
    has_gradients = False
    resumes_from_export = True

    def __init__(self, config: LayersConfig) -> None:
        super().__init__(config)
        self.pixels = nn.Parameter(torch.zeros(int(STARTS[-1]), CHANNELS))
        gains = torch.linspace(0.4, 1, LEVELS).repeat(3, GAINS // LEVELS)
        self.gains = nn.Parameter(gains.T.contiguous())
        self.trust = nn.Buffer(torch.zeros(len(self.pixels)))
        self._tape = self.last_tape = _blank_tape(0)
        self.last_errors = np.zeros((0, 4), np.float32)
        if not self.pixels.is_meta:
            self._cover_cells()

    def _cover_cells(self) -> None:
        """A floor starts as an opaque black diamond, and everything else as clear."""
        y, x = np.mgrid[: GROUND_BOX.height, : GROUND_BOX.width] + 0.5
        diamond = abs(x / GROUND_BOX.x - 1) + abs(y / GROUND_BOX.y - 1) <= 1
        pixels = self.pixels.detach().numpy()
        for sprite, start in zip(SPRITES, STARTS, strict=False):
            if sprite.family == Family.GROUND:
                pixels[start : start + CELL_PIXELS, OPACITY] = diamond.ravel()

    def weights(self) -> Sprites:
        return Sprites(*(each.detach().numpy() for each in (self.pixels, self.gains, self.trust)))

    def loss(self, batch: Crops) -> tuple[Tensor, Metrics]:
        # One tape serves every step: fresh memory costs more than the pass that fills it.
        if len(self._tape.links) < (room := tape_room(batch.placements)):
            self._tape = _blank_tape(room)
        out = self.last_errors = np.zeros((len(batch.ends) * CROP * CROP, 4), np.float32)
        length = forward(batch, self.weights(), np.zeros(CELL_PIXELS, np.uint16), self._tape, out)
        self.last_tape = Tape(self._tape.links[:length], self._tape.values[:length])
        loss = torch.tensor(subtract_from(batch.pictures.reshape(-1, 3), out), requires_grad=True)
        return loss, {"psnr": -10 * loss.detach().clamp(1e-10).log10()}

    def optimizer(self) -> torch.optim.Optimizer:
        return _ClippedNewton(self)

    def start_from(self, weights: dict[str, np.ndarray]) -> list[str]:
        """The exported pixels are those of each row's span."""
        weights = unpacked(weights, int(FIRST_ROWS[-1]))
        if weights.keys() != {"spans", "pixels", "gains"}:
            return list(self.export())
        widths, (firsts, lasts) = np.repeat(BOXES[:, 0], BOXES[:, 1]), weights["spans"].T
        shifts = (
            np.cumsum(widths) - widths + firsts - (np.cumsum(lasts - firsts) - (lasts - firsts))
        )
        places = np.arange(len(weights["pixels"])) + np.repeat(shifts, lasts - firsts)
        pixels, gains, trust = self.weights()
        pixels[:] = 0
        pixels[places], trust[places] = weights["pixels"] / 255, INHERITED_TRUST
        gains[:] = weights["gains"]
        return []

    def export(self) -> dict[str, Tensor]:
        spans, pixels = trim(self.weights().pixels)
        trimmed = {"spans": spans, "pixels": pixels, "gains": self.weights().gains}
        return {name: torch.from_numpy(values) for name, values in trimmed.items()}


def _blank_tape(room: int) -> Tape:
    return Tape(np.empty((room, 3), np.int32), np.empty((room, BLAME + 1), np.float32))


class _ClippedNewton(torch.optim.Optimizer):
    def __init__(self, model: LayersLearner) -> None:
        super().__init__([model.pixels, model.gains], {})
        self._model = model
        self.state[model.gains]["curvature"] = torch.ones(GAINS, 3)

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        model, errors = self._model, self._model.last_errors
        pull, curve = sums = np.zeros((2, GAINS, 3), np.float32)
        backward(model.weights(), errors, np.ones(len(errors), np.float32), model.last_tape, sums)
        update(model.last_tape, model.weights())
        # Gains follow their last few dozen sightings. Full light stays 1, which fixes the scale.
        curvature = self.state[model.gains]["curvature"].numpy()
        curvature += np.where(curve > 0, curve - 0.05 * curvature, 0)
        gains = model.gains.detach().numpy()
        np.clip(gains + pull / (curvature + 1), 0.02, 1.5, out=gains)
        gains[LEVELS - 1 :: LEVELS] = 1


LAYERS = LayersConfig()
PRESETS = {"layers": Recipe(LAYERS, LayersLearner, LayersLoader)}
