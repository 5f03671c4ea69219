"""The action decoder's batches, behaviour-cloning loss and preset."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.dataset.windows import Window
from agora.media.resize import resize
from agora.models.decoder.labels import Labels
from agora.models.decoder.network import Decoder, DecoderConfig, backbone_features, compact
from agora.models.flow import training as flow
from agora.models.flow.config import FlowConfig
from agora.models.flow.inference import network_for
from agora.models.learner import Metrics, NetworkLearner, Recipe
from agora.models.loader import WindowLoader, action_coding, frame_size, positions_of
from agora.models.saved import SavedRun
from agora.store.collection import Data

CHUNK, IN_PLACE = 4, 3
"""With a causal backbone."""
WHOLE_CHUNK = 0.2
"""The share of the loss that is on the whole chunk. The rest is on the part that is played."""
CENSUS_EPISODES, CENSUS_TICKS = 200, 2000
"""The commonest action is counted over this much of the training split, at most."""


class DecoderBatch(NamedTuple):
    frames: Tensor
    """uint8 (B, history, H, W, 3), at the backbone's size. The last is the present."""
    actions: Tensor
    """(B, chunk, columns): what was done then and in the next frames, or NaN."""


class DecoderLoader(WindowLoader):
    """A view's frames up to a moment, and what its agent did next."""

    length = 1
    validation_clips = 2048

    def __init__(self, data: Data, config: DecoderConfig, seed: int) -> None:
        super().__init__(data, config, seed)
        self.labels = Labels(data, config.labels, config.labels_seed) if config.labels else None

    @staticmethod
    def fit_config(config: DecoderConfig, data: Data) -> DecoderConfig:
        frame_size(data)
        coding = action_coding(data)
        seen = (
            Labels(data, config.labels, config.labels_seed).actions()
            if config.labels
            else _some_actions(data)
        )
        seen, discrete = seen[np.isfinite(seen[:, 0])], np.array(coding["choices"]) > 0
        if not len(seen):
            raise AgoraError(f"the agents that the views of {data.root} follow never act")
        usual, spreads = seen.mean(axis=0), seen.std(axis=0)
        if config.labels:  # The dataset's own statistics are of other labels too.
            for name, own in (("centres", usual), ("spreads", np.where(spreads, spreads, 1))):
                coding[name] = tuple(np.where(discrete, coding[name], own).tolist())
        if discrete.any():
            distinct, counts = np.unique(seen[:, discrete], axis=0, return_counts=True)
            usual[discrete] = distinct[counts.argmax()]
        stride = data[positions_of(data, "train")[0]].stride
        return compact(replace(config, stride=stride, commonest=tuple(usual.tolist()), **coding))

    def batch(self, number: int) -> DecoderBatch:
        if self.labels is None:
            return super().batch(number)
        indices = self.indices(len(self.labels), number, self.seed)
        return self.examples([self.labels[index] for index in indices])

    def collate(self, windows: list[Window]) -> DecoderBatch:
        return self.examples([(x, x.episode.frame_count - 1 - x.start) for x in windows])

    def examples(self, steps: list[tuple[Window, int]]) -> DecoderBatch:
        """Each step comes with the number of labels that may be read from it on."""
        backbone, frames = self.config.backbone, []
        shape = len(steps), self.config.chunk, len(self.config.choices)
        actions = np.full(shape, np.nan, np.float32)
        for chunk, (window, left) in zip(actions, steps, strict=True):
            episode, seen = window.episode, self.stream(window, "frames", 1 - backbone.stacked, 1)
            frames.append(seen if episode.size == backbone.size else resize(seen, backbone.size))
            known = min(left, len(chunk))
            taken = self.actions(window, known).reshape(known, episode.stride, self.data.agents, -1)
            chunk[:known] = taken[:, 0, episode.slots[window.view]]
        return DecoderBatch(torch.from_numpy(np.stack(frames)), torch.from_numpy(actions))

    def facts(self) -> Json:
        if self.labels is None:
            return {"labels": len(self.windows["train"]), "episodes": len(self.splits["train"])}
        return {
            "labels": len(self.labels),
            "episodes": len({span.position for span in self.labels.spans}),
        }

    def remarks(self) -> list[str]:
        return ["It learns from {labels:,} steps of {episodes:,} episodes.".format(**self.facts())]

    def picture(self, learner: NetworkLearner) -> np.ndarray:
        """What the backbone is shown for one decision."""
        return np.concatenate(self.collate(self.draw("val", 0, 0)).frames[0].numpy(), axis=1)


def _some_actions(data: Data) -> np.ndarray:
    positions = positions_of(data, "train")
    episodes = [data[n] for n in positions[:: -(-len(positions) // CENSUS_EPISODES)]]
    actions = [e.action_array(0, min(e.ticks, CENSUS_TICKS))[:, e.slots] for e in episodes]
    return np.concatenate([each.reshape(-1, len(data.schema["action_space"])) for each in actions])


class DecoderLearner(NetworkLearner):
    warmup, plateau = 20, 500

    def __init__(self, config: DecoderConfig) -> None:
        backbone = network_for(config.backbone).requires_grad_(False)
        super().__init__(config, Decoder(config))
        self.backbone = backbone

    def loss(self, batch: DecoderBatch) -> tuple[Tensor, Metrics]:
        outputs = self.active(backbone_features(self.backbone, batch.frames))
        return imitation_loss(self.config, outputs, batch.actions.to(outputs.device))

    def export(self) -> dict[str, Tensor]:
        return self.backbone.state_dict(prefix="backbone.") | self.ema.state_dict(prefix="decoder.")


def imitation_loss(
    config: DecoderConfig, outputs_BTO: Tensor, actions_BTC: Tensor
) -> tuple[Tensor, Metrics]:
    """The scores are of each chunk's first action."""
    present_BT, losses, scores = actions_BTC[..., 0].isfinite(), [], defaultdict(list)

    def mean(values_BT: Tensor, steps: int) -> Tensor:
        counted = present_BT[:, :steps]
        return (values_BT[:, :steps] * counted).sum() / counted.sum().clamp(min=1)

    for column, output in enumerate(outputs_BTO.split(config.outputs, dim=2)):
        centre, spread = config.centres[column], config.spreads[column]
        wanted = ((actions_BTC[..., column] - centre) / spread).nan_to_num(0)
        usual = (config.commonest[column] - centre) / spread
        if config.choices[column]:
            losses.append(F.cross_entropy(output.mT, wanted.long(), reduction="none"))
            scores["accuracy"].append(output.argmax(2) == wanted)
            scores["baseline_accuracy"].append(wanted == usual)
        else:
            losses.append((output[..., 0] - wanted) ** 2)
            scores["squared_error"].append(losses[-1].detach())
            scores["baseline_squared_error"].append((wanted - usual) ** 2)
    metrics: Metrics = {}
    for name, columns in scores.items():
        # An action is right only if all of its discrete columns are.
        each_CBT = torch.stack(columns)
        metrics[name] = mean(each_CBT.all(0) if "accuracy" in name else each_CBT.mean(0), 1)
    loss_BT = torch.stack(losses).sum(0)
    return mean(loss_BT, config.replan).lerp(mean(loss_BT, config.chunk), WHOLE_CHUNK), metrics


def with_backbone(
    config: DecoderConfig, run: SavedRun, trained: bool
) -> tuple[DecoderConfig, dict[str, Tensor]]:
    if (preset := str(run.config.get("preset"))) not in flow.PRESETS:
        raise AgoraError(f"a backbone is a flow renderer, and {run.name} holds {preset}")
    backbone, digest = run.network(FlowConfig, network_for), run.digest if trained else None
    weights = backbone.state_dict(prefix="backbone.") if trained else {}
    shape = replace(backbone.config, exemplars=0)  # Features are read before those would act.
    if backbone.config.causal:
        config = replace(config, chunk=max(CHUNK, config.replan), sample=False, in_place=IN_PLACE)
    return replace(config, backbone=shape, backbone_digest=digest), weights


PRESETS = {
    "decoder": Recipe(DecoderConfig(), DecoderLearner, DecoderLoader, with_backbone=with_backbone)
}
