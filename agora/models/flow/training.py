"""The flow renderer's batches, loss and presets."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agora.base.documents import Json
from agora.dataset.windows import INDICES, Window
from agora.models.actions import own_first
from agora.models.flow import SAMPLING_STEPS
from agora.models.flow.causal.batches import CausalLoader
from agora.models.flow.causal.mixture import MixtureLoader
from agora.models.flow.causal.training import CausalLearner
from agora.models.flow.config import CAUSAL, FRAMES, FULL, SMALL, TINY, FlowConfig
from agora.models.flow.network import Conditioning, FlowNetwork, euler_sample, to_colours, to_pixels
from agora.models.learner import Metrics, NetworkLearner, Recipe
from agora.models.loader import WindowLoader, fit_actions, frame_size
from agora.store.collection import Data
from agora.tokenize.sprite_tiles import sprite_tiles
from agora.tokenize.tokens import HEIGHT, WIDTH, as_scenes

HISTORY_DROPOUT_WITH_ACTIONS = 0.05
"""With no scene, history is all that says what the picture holds."""
LEAST_REMAINING = 0.5
"""The velocity's error is the picture's divided by 1 - t. This bounds that weight near t = 1."""
ACTION_DROPOUT = 0.1
"""Of samples whose actions are hidden, so that the features mean something without them too."""
STILL_HISTORY = 0.1
"""Of samples whose history is one frame repeated, as it is when play starts from a picture."""
BLIND_WEIGHT = 0.1
"""Of a sample with neither scene nor history, whose large error would drown the others'."""


class FlowBatch(NamedTuple):
    frames: Tensor
    """uint8 (B, history + FRAMES, H, W, 3), or without the last axis, indices into `palette`."""
    palette: Tensor | None
    inputs: Tensor
    sprite_tiles: Tensor | None

    def on(self, device: torch.device) -> "FlowBatch":
        """On a device, with frames as pixels from -1 to 1."""
        frames, palette, inputs, sprite_tiles = (
            None if part is None else part.to(device, non_blocking=True) for part in self
        )
        assert frames is not None and inputs is not None
        frames = to_pixels(frames) if palette is None else to_pixels(palette)[frames.int()]
        return FlowBatch(frames, None, inputs, sprite_tiles)


class FlowLoader(WindowLoader):
    """A view's recent frames, the next two, and the scenes or actions that go with those."""

    length = FRAMES

    def __init__(self, data: Data, config: FlowConfig, seed: int) -> None:
        self.reads_tokens = config.reads == "scene"
        super().__init__(data, config, seed)

    @staticmethod
    def fit_config(config: FlowConfig, data: Data) -> FlowConfig:
        """It reads actions if the data has no scenes."""
        config = replace(config, size=frame_size(data))
        if config.reads == "scene" and data.has_stream("scene"):
            return config
        return replace(
            config,
            reads="actions",
            history_dropout=HISTORY_DROPOUT_WITH_ACTIONS,
            **fit_actions(data),
        )

    def collate(self, windows: list[Window]) -> FlowBatch:
        palette, history = windows[0].episode.palette, self.config.history
        if any(not np.array_equal(each.episode.palette, palette) for each in windows):  # type: ignore[arg-type]
            palette = None
        key = "frames" if palette is None else INDICES
        frames = np.stack([self.stream(w, key, 1 - history, 1 + FRAMES) for w in windows])
        if self.reads_tokens:
            inputs = np.stack([self.stream(window, "scene", 1, 1 + FRAMES) for window in windows])
            placed = torch.from_numpy(sprite_tiles(as_scenes(inputs)))
        else:
            absent = self.absent
            pairs = [(self.actions(w, FRAMES, absent), w.episode.slots[w.view]) for w in windows]
            inputs, placed = np.stack([own_first(*pair) for pair in pairs]), None
        colours = None if palette is None else torch.tensor(palette)
        return FlowBatch(torch.from_numpy(frames), colours, torch.from_numpy(inputs), placed)

    def picture(self, learner: NetworkLearner) -> np.ndarray:
        """True frames, and below them the model's: from scenes alone, or actions and history."""
        network = learner.ema
        batch = self.collate(self.draw("val", 0, 0)).on(network.pos_embed.device)
        history, truth = batch.frames.split([self.config.history, FRAMES], dim=1)
        noise_B = history.new_full(history.shape[:1], -1 if self.config.reads == "scene" else 0)
        cond = Conditioning(history, noise_B, batch.inputs, batch.sprite_tiles)
        # Through `forward`, which is what gathers sharded weights.
        drawn = euler_sample(partial(network, cond=cond), torch.randn_like(truth), SAMPLING_STEPS)
        rows = [torch.cat(list(frames[:4, -1]), dim=1) for frames in (truth, drawn)]
        return to_colours(torch.cat(rows)).cpu().numpy()


class FlowLearner(NetworkLearner):
    has_blocks = True
    plateau = 2000

    def __init__(self, config: FlowConfig) -> None:
        super().__init__(config, FlowNetwork(config))

    def loss(self, batch: FlowBatch) -> tuple[Tensor, Metrics]:
        batch = batch.on(self.network.pos_embed.device)
        clean = batch.frames[:, -FRAMES:]
        # Squared, because the first steps of sampling decide the most.
        time_B = torch.rand(len(clean), device=clean.device) ** 2
        noisy = torch.lerp(torch.randn_like(clean), clean, time_B.view(-1, 1, 1, 1, 1))
        cond = self._augmented(batch)
        errors_B = (self.active(noisy, time_B, cond) - clean).square().flatten(1).mean(1)
        weights_B = (1 - time_B).clamp(min=LEAST_REMAINING) ** -2
        if self.config.reads == "actions":
            weights_B = torch.where(cond.noise < 0, BLIND_WEIGHT * weights_B, weights_B)
        loss = (weights_B * errors_B).mean()
        return loss, {"psnr": 10 * torch.log10(4 / errors_B.detach().mean())}

    def _augmented(self, batch: FlowBatch) -> Conditioning:
        """History gets dropout and noise augmentation (GameNGen, arXiv 2408.14837).

        The noise level is an input. Both keep a rollout from compounding its own mistakes.
        """
        history, inputs = batch.frames[:, :-FRAMES], batch.inputs
        dropping, level, hiding, stilling = torch.rand(4, len(history), device=history.device)
        if self.config.reads == "actions":
            still = (stilling < STILL_HISTORY).view(-1, 1, 1, 1, 1)
            history = torch.where(still, history[:, -1:], history)
        noise_B = self.config.history_noise * level**3
        history = history + noise_B.view(-1, 1, 1, 1, 1) * torch.randn_like(history)
        noise_B = noise_B.masked_fill(dropping < self.config.history_dropout, -1)
        if self.config.reads == "actions":
            hidden = (hiding < ACTION_DROPOUT).view(-1, *[1] * (inputs.ndim - 1))
            inputs = inputs.masked_fill(hidden, torch.nan)
        return Conditioning(history, noise_B, inputs, batch.sprite_tiles)


def suited(preset: str, config: FlowConfig, data: Data, changes: Json) -> FlowConfig:
    """The causal network's settings, wherever the preset has some for this data."""
    reads = changes.get("reads", "scene" if data.has_stream("scene") else "actions")
    unfit = reads == "scene" and not (
        data.has_stream("scene") and frame_size(data) == (WIDTH, HEIGHT)
    )
    if unfit or reads not in CAUSAL[preset]:
        return config
    fixed: Json = {"size": frame_size(data), "reads": reads, "cross_attention": False}
    sizes = CAUSAL[preset][reads]
    if changes.get("width", 0) % (4 * sizes.get("heads", 1)):
        sizes = sizes | {"heads": config.heads}
    return replace(config, causal=True, **fixed | sizes)


def _variant(config: FlowConfig) -> Recipe | None:
    return (
        Recipe(
            config,
            CausalLearner,
            CausalLoader,
            mixture=MixtureLoader if config.reads == "actions" else None,
        )
        if config.causal
        else None
    )


PRESETS = {
    name: Recipe(config, FlowLearner, FlowLoader, suited=partial(suited, name), variant=_variant)
    for name, config in {"flow-tiny": TINY, "flow-small": SMALL, "flow-full": FULL}.items()
}
