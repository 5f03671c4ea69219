"""The table of models. A model is a folder with two modules, each imported only when it is needed:

- `training.py` has `PRESETS`, a `Recipe` by name (see `learner.py` and `loader.py`);
- `inference.py` has `load(run, **options)`, from a `SavedRun` to a World, Renderer or policy.

`policy` has no `training.py`: it learns by playing, in `agora.rl.policy`.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from agora.base.errors import AgoraError, needing_extra
from agora.base.plugins import Plugin, is_plugin
from agora.models.flow import SAMPLING_STEPS

if TYPE_CHECKING:
    from agora.models.learner import Recipe


class ModelEntry(NamedTuple):
    kind: str
    """The word after `agora train`."""
    package: str
    presets: tuple[str, ...]
    options: dict[str, Any] = {}
    """The keyword arguments of its `load`, with their defaults: `device`, and sampling `steps`."""

    def module(self, name: str) -> ModuleType:
        with needing_extra("train"):
            return importlib.import_module(f"{self.package}.{name}")


SAMPLER = {"device": None, "steps": SAMPLING_STEPS}
MODELS = [
    ModelEntry("sim", "agora.models.simulation", ("small", "base", "plain")),
    ModelEntry("sim", "agora.models.dynamics", ("dynamics",), {"device": None}),
    ModelEntry("renderer", "agora.models.layers", ("layers",)),
    ModelEntry("renderer", "agora.models.flow", ("flow-tiny", "flow-small", "flow-full"), SAMPLER),
    ModelEntry("renderer", "agora.models.cells", ("cells",), {"device": None}),
    ModelEntry("decoder", "agora.models.decoder", ("decoder",)),
    ModelEntry("policy", "agora.models.policy", ("ppo",)),
]
OTHER_GAMES = {"sim": "dynamics", "renderer": "cells"}
"""The default presets on another game's data."""


def presets_of(kind: str) -> dict[str, ModelEntry]:
    """The first is the kind's default on the dungeon."""
    return {preset: model for model in MODELS if model.kind == kind for preset in model.presets}


def model_of(kind: str, preset: str) -> ModelEntry:
    """`preset` is one of ours, or a user's `package.module:factory`, which this does not import."""
    if is_plugin(preset) and kind in ("sim", "renderer"):
        return ModelEntry(kind, "agora.models.custom", (preset,), {"device": None, "code": None})
    if preset not in (presets := presets_of(kind)):
        raise AgoraError(
            f"this agora has no preset {preset!r:.40} for a {kind}: it has {', '.join(presets)}"
        )
    return presets[preset]


def recipe_of(kind: str, preset: str) -> "Recipe":
    training = model_of(kind, preset).module("training")
    return training.recipe_for(Plugin(preset)) if is_plugin(preset) else training.PRESETS[preset]


def default_preset(kind: str, data: Any) -> str:
    """`data` is the dataset, if there is one yet."""
    if kind in OTHER_GAMES and data is not None and not data.has_stream("scene"):
        return OTHER_GAMES[kind]
    return next(iter(presets_of(kind)))
