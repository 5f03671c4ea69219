"""A trained action decoder as a policy."""

import numpy as np
import torch
from torch import nn

from agora.base.errors import AgoraError
from agora.media.resize import resize
from agora.models.decoder.network import Decoder, DecoderConfig, backbone_features
from agora.models.flow.inference import network_for
from agora.models.saved import SavedRun


class DecoderPolicy(nn.Module):
    """Plays from pictures alone, with a receding horizon. To average its chunks adds a lag."""

    reads = "frames"
    action_space: dict[str, int | None]

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config, self.size, self.stride = config, config.backbone.size, config.stride
        self.backbone, self.decoder = network_for(config.backbone), Decoder(config)
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._random, self._tick, self._frame = np.random.default_rng(seed), 0, 0
        self._history, self._actions = np.zeros(0, np.uint8), np.zeros(0)

    def act(self, frames: np.ndarray) -> np.ndarray:
        """Numbers (V, columns) for frames (V, H, W, 3), which it is given on every tick."""
        if self._tick % self.stride == 0:
            self._actions = self.decide(frames)
        self._tick += 1
        return self._actions

    def decide(self, frames: np.ndarray) -> np.ndarray:
        """As `act`, for a caller that gives it only every `stride`th frame."""
        config, newest = self.config, resize(frames, self.size)[:, None]
        if len(self._history) != len(newest):
            self._history, self._frame = newest.repeat(config.backbone.stacked, axis=1), 0
        self._history = np.concatenate([self._history[:, 1:], newest], axis=1)
        if self._frame % config.replan == 0:
            self._plans = self.predict(self._history)
        present, self._frame = self._plans[:, self._frame % config.replan], self._frame + 1
        outputs = np.split(present, np.cumsum(config.outputs)[:-1], axis=1)
        columns = []
        for count, values in zip(config.choices, outputs, strict=True):
            noisy = values + config.sample * self._random.gumbel(size=values.shape)
            columns.append(noisy.argmax(axis=1) if count else values[:, 0])
        return np.stack(columns, axis=1) * np.array(config.spreads) + np.array(config.centres)

    @torch.inference_mode()
    def predict(self, history: np.ndarray) -> np.ndarray:
        features = backbone_features(self.backbone, torch.from_numpy(history))
        return self.decoder(features).cpu().numpy()


def load(run: SavedRun) -> DecoderPolicy:
    policy = run.network(DecoderConfig, DecoderPolicy)
    space = run.config.get("game", {}).get("action_space")
    if not isinstance(space, dict) or len(space) != len(policy.config.choices):
        raise AgoraError(
            f"the action space in {run.name}/config.json is not the one that its model has"
        )
    policy.action_space = space
    return policy
