"""Batches from several datasets, which may be of different games. Each batch is of one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from agora.base.documents import Json
from agora.models.actions import ActionCoding
from agora.models.flow.causal.batches import CausalBatch, CausalLoader
from agora.models.flow.config import FlowConfig
from agora.models.learner import NetworkLearner
from agora.models.loader import Loader, MixturePart, fit_actions, frame_size

GOLDEN = (5**0.5 - 1) / 2
"""Its multiples fill the unit interval evenly, so even a few batches have about the right mix."""


class MixtureLoader(Loader):
    """The first dataset gives the size of a frame, and is the game that the model plays."""

    def __init__(self, sources: Sequence[MixturePart], config: FlowConfig, seed: int) -> None:
        super().__init__(sources[0].data, config, seed)
        self._sources, weights = sources, np.array([x.weight for x in sources])
        self._shares = weights / weights.sum()
        self._loaders = [
            CausalLoader(x.data, config, seed, game, x.hide_actions)
            for game, x in enumerate(sources)
        ]

    @staticmethod
    def fit_config(config: FlowConfig, sources: Sequence[MixturePart]) -> FlowConfig:  # type: ignore[override]
        first, *others = (source.data for source in sources)
        for data in others:
            frame_size(data)
        config = CausalLoader.fit_config(replace(config, exemplars=0), first)
        codings = tuple(ActionCoding(**fit_actions(data)) for data in others)
        return replace(config, other_games=codings, views=1) if others else config

    def batch(self, number: int) -> CausalBatch:
        game = np.searchsorted(self._shares.cumsum()[:-1], number * GOLDEN % 1, "right")
        return self._loaders[game].batch(number)

    def validation(self) -> Iterator[CausalBatch]:
        for loader in self._loaders:
            share = max(loader.validation_clips // self.config.batch // len(self._loaders), 1)
            yield from itertools.islice(loader.validation(), share)

    def picture(self, learner: NetworkLearner) -> np.ndarray:
        return np.concatenate([loader.picture(learner) for loader in self._loaders[:8]])

    def fitted_weights(self) -> Json:
        return self._loaders[0].fitted_weights()

    def facts(self) -> Json:
        return {"mixture": list(map(_described, self._sources, self._shares))}

    def remarks(self) -> list[str]:
        return [
            "{}: {share:.0%} of the batches, from {steps:,} steps, {labels:,} with actions.".format(
                source.data.root, **_described(source, share)
            )
            for source, share in zip(self._sources, self._shares, strict=True)
        ]


def _described(source: MixturePart, share: float) -> Json:
    steps = int((source.data.lengths("train")[0].astype(np.int64) - 1).sum())
    labelled = bool(source.data.schema["action_space"]) and not source.hide_actions
    return {"share": float(share), "steps": steps, "labels": steps * labelled}
