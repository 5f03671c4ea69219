"""The models that can be trained, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agora.models.decoder import DecoderConfig, DecoderLearner
from agora.models.flow import config as flow
from agora.models.flow.training import FlowLearner
from agora.models.layers.training import LAYERS, LayersLearner
from agora.models.simulation import BASE, SMALL, SimulationLearner
from agora.runtime.training import decoder_feed
from agora.runtime.training.batches import Feed
from agora.runtime.training.decoder_feed import DecoderFeed
from agora.runtime.training.flow_feed import FlowFeed, fitted
from agora.runtime.training.layers_feed import LayersFeed
from agora.runtime.training.simulation_feed import SimulationFeed
from agora.store.collection import Data


def _unchanged(config: Any, data: Data) -> Any:
    return config


class Recipe(NamedTuple):
    config: Any
    learner: Any
    """A `Learner` class, made from the config."""
    feed: Callable[[Data, Any, int], Feed]
    fitted: Callable[[Any, Data], Any] = _unchanged
    """Adapts the config to a dataset."""
    gradients: bool = True
    """It learns from ordinary gradients, which batches and ranks can add up."""
    blocks: bool = False
    """It has blocks of fixed shapes, to shard, compile and recompute."""


PRESETS = {
    "sim": {
        "small": Recipe(SMALL, SimulationLearner, SimulationFeed),
        "base": Recipe(BASE, SimulationLearner, SimulationFeed),
    },
    "renderer": {
        "layers": Recipe(LAYERS, LayersLearner, LayersFeed, gradients=False),
        "flow-tiny": Recipe(flow.TINY, FlowLearner, FlowFeed, fitted, blocks=True),
        "flow-small": Recipe(flow.SMALL, FlowLearner, FlowFeed, fitted, blocks=True),
        "flow-full": Recipe(flow.FULL, FlowLearner, FlowFeed, fitted, blocks=True),
    },
    "decoder": {
        "decoder": Recipe(DecoderConfig(), DecoderLearner, DecoderFeed, decoder_feed.fitted)
    },
}
"""The first of each kind is its default."""
