"""What `decoders.py` compares: four ways from a view's last two frames to a chunk of actions.

All have agora's loss, optimiser, labels and way of playing. Frozen features are computed once.
"""

import functools
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from agora.models.decoder.inference import DecoderPolicy
from agora.models.decoder.network import Decoder, backbone_features, centred
from agora.models.decoder.training import DecoderLearner, imitation_loss
from agora.models.flow.inference import network_for
from agora.models.learner import NetworkLearner

SHIFT, DINO_SIDE, DINO_BLOCKS = 3, 84, 6


class Flow:
    """agora's decoder, on a trained backbone, or on random weights of its shape."""

    def __init__(self, backbone, trained):
        torch.manual_seed(0)
        self.backbone = backbone if trained else network_for(backbone.config).eval()

    def features(self, frames):
        return backbone_features(self.backbone, frames)

    def head(self, config):
        return Decoder(config)


class Dino:
    """The same decoder, on the middle block of DINOv2-small: the last frame, and its change."""

    def __init__(self):
        self._last = {}

    @functools.cached_property
    def encoder(self):
        import transformers

        name = "facebook/dinov2-small"
        encoder = transformers.AutoModel.from_pretrained(name).eval()
        encoder.encoder.layer = encoder.encoder.layer[:DINO_BLOCKS]
        embeddings, side = encoder.embeddings, DINO_SIDE
        places = embeddings.interpolate_pos_encoding(torch.zeros(1, 37, 384), side, side).detach()
        embeddings.interpolate_pos_encoding = lambda *_: places
        return encoder

    @torch.no_grad()
    def features(self, frames):
        """Most frames were just seen, as the last of the pair before."""
        flat = frames.flatten(0, 1)
        keys = [frame.numpy().tobytes() for frame in flat]
        if new := {key: n for n, key in enumerate(keys) if key not in self._last}:
            pixels = (flat[list(new.values())] / 255 - torch.tensor([0.485, 0.456, 0.406])) / 0.226
            pixels = F.interpolate(pixels.movedim(3, 1), DINO_SIDE, mode="bilinear")
            self._last |= zip(new, self.encoder(pixels).last_hidden_state[:, 1:], strict=True)
        self._last = {key: self._last[key] for key in keys}
        before, last = torch.stack([self._last[x] for x in keys]).unflatten(0, (-1, 2)).unbind(1)
        return centred(torch.cat([last, last - before], dim=2))

    def head(self, config):
        shape = replace(config.backbone, size=(48, 48), patches=36, width=384, inverse_dynamics=0)
        return Decoder(replace(config, backbone=shape))


class Scratch:
    def features(self, frames):
        """The last frame and its change, with edges that leave room for a shift."""
        before, last = (frames / 127.5 - 1).unbind(1)
        pixels = torch.cat([last, 2 * (last - before)], dim=3).movedim(3, 1)
        return F.pad(pixels, (SHIFT,) * 4, "replicate").movedim(1, 3).contiguous()

    def head(self, config):
        return ConvPolicy(config)


class ConvPolicy(nn.Module):
    """Three convolutions and an MLP, with DrQ's random shifts (arXiv 2004.13649).

    Without batch norm it needs three times the steps. Dropout and keypoints were no clear help.
    """

    def __init__(self, config):
        super().__init__()
        self.chunk = config.chunk
        self.layers = nn.Sequential(
            nn.Conv2d(6, 32, 4, 4), nn.BatchNorm2d(32), nn.ReLU(),
            nn.Conv2d(32, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(),
            nn.Conv2d(32, 32, 3, 1, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(),
            nn.Linear(32 * 64, 96), nn.LayerNorm(96), nn.ReLU(),
            nn.Linear(96, 96), nn.ReLU(), nn.Linear(96, config.chunk * sum(config.outputs)),
        )  # fmt: skip

    def forward(self, padded):
        shifts = torch.randint(-SHIFT, SHIFT + 1, (len(padded), 2)) * self.training + SHIFT
        crops = zip(padded, shifts.tolist(), strict=True)
        pixels = torch.stack([one[y : y + 64, x : x + 64] for one, (y, x) in crops]).movedim(3, 1)
        return self.layers(pixels).unflatten(1, (self.chunk, -1))


class Cloning(NetworkLearner):
    warmup, plateau = DecoderLearner.warmup, DecoderLearner.plateau
    foreign = True

    def loss(self, batch):
        return imitation_loss(self.config, self.active(batch[0]), batch[1])


def cloned(arm, config, features, actions, steps, seed):
    torch.manual_seed(seed)
    learner = Cloning(config, arm.head(config))
    optimizer = learner.optimizer()
    for chosen in torch.randint(len(actions), (steps, config.batch)):
        optimizer.zero_grad()
        learner.loss((torch.stack([features[n] for n in chosen.tolist()]), actions[chosen]))[
            0
        ].backward()
        optimizer.step()
    return learner.ema.eval()


class Player(DecoderPolicy):
    def __init__(self, config, arm, head):
        super().__init__(config)
        self.arm, self.decoder, self.playing = arm, head, []

    @torch.no_grad()
    def predict(self, history):
        """For the episodes that are still `playing`."""
        found = self.decoder(self.arm.features(torch.from_numpy(history[self.playing])))
        plans = np.zeros((len(history), *found.shape[1:]))
        plans[self.playing] = found.numpy()
        return plans
