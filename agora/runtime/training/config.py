"""What a training command was told, and the model that follows from that and the data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from torch import Tensor

from agora.adapters.opening import open_data
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.plugins import is_plugin
from agora.models.learner import Recipe
from agora.models.loader import MixturePart
from agora.models.registry import default_preset, model_of, recipe_of
from agora.models.saved import SavedRun
from agora.models.settings import changed, parse_settings, settable
from agora.runtime.runs import CONFIG, read_config, read_run, run_at
from agora.runtime.training.loop import Budget
from agora.runtime.training.scaling import Scaling
from agora.store.collection import Data
from agora.store.files.folders import Folder

LIMITS = {"batch": 65_536, "accumulate": 65_536, "threads": 1024, "readers": 256, "labels": 1 << 24}
FLAGS = ("batch", "history_dropout", "reads", "labels")
"""Settings that have a flag of their own."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Budget, Scaling):
    kind: str
    preset: str | None = None
    """One of ours, or package.module:factory."""
    settings: tuple[str, ...] = ()
    """Each is NAME=VALUE."""
    init_from: str | None = None
    """A run to fine-tune, whose preset and settings are then the defaults."""
    seed: int = 0
    batch: int | None = None
    history_dropout: float | None = None
    reads: str | None = None
    backbone: str | None = None
    """A renderer's run, for a model that is built on one."""
    untrained_backbone: bool = False
    labels: int | None = None
    more_datasets: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    """For each dataset, if any are given: how often a batch comes from it."""
    hide_actions: tuple[str, ...] = ()
    """Those of the datasets that are to be learned as video alone."""
    device: str | None = None
    threads: int | None = None
    readers: int | None = None

    def __post_init__(self) -> None:
        if self.preset is not None:
            model_of(self.kind, self.preset)
        self.check(self.seed, LIMITS)
        if len(self.weights) not in (0, count := 1 + len(self.more_datasets)):
            raise AgoraError(f"give --weight once for each dataset: {count} times, or not at all")
        if wrong := [weight for weight in self.weights if not 0 < weight < 1e9]:
            raise AgoraError(f"a --weight is above 0 and below a billion, not {wrong[0]}")

    def sources(self, first: Data) -> list[MixturePart]:
        """Empty unless there is more to say than which one dataset it is."""
        if not self.more_datasets and not self.hide_actions:
            return []
        datasets = [first, *map(open_data, self.more_datasets)]
        urls, hidden = [x.root.url for x in datasets], [Folder.at(x).url for x in self.hide_actions]
        if twice := [x.root for n, x in enumerate(datasets) if urls[n] in urls[:n]]:
            raise AgoraError(f"{twice[0]} is named twice: for more of it, raise its --weight")
        for name, url in zip(self.hide_actions, hidden, strict=True):
            if url not in urls:
                raise AgoraError(f"--hide-actions names {name}, which is not among the datasets")
        parts = zip(datasets, self.weights or [1.0] * len(urls), urls, strict=True)
        return [MixturePart(data, weight, url in hidden) for data, weight, url in parts]


class ModelPlan(NamedTuple):
    preset: str
    recipe: Recipe
    model: Any
    """Its config."""
    backbone_weights: dict[str, Tensor]
    source: SavedRun | None
    origin: str | None
    """The digest of the weights that the run began with."""
    mixture: list[MixturePart]


def plan_model(config: TrainConfig, data: Data | None, out: Folder | None = None) -> ModelPlan:
    """A fine-tuned run in `out` resumes without its source being named again."""
    source = read_run(run_at(config.init_from), config.kind) if config.init_from else None
    inherited, origin = (source.config, source.digest) if source else (dict[str, Any](), None)
    there = read_config(out, config.kind) if not source and out and out.exists(CONFIG) else {}
    if there.get("init_from"):
        inherited, origin = there, there["init_from"]
    if config.preset is None and is_plugin(own := str(inherited.get("preset"))):
        raise AgoraError(f"that run is of your own model: name its code, with --preset {own}")
    mixture = [] if data is None else config.sources(data)
    videos = mixture or (data is not None and not data.schema["action_space"])
    usual = "flow-tiny" if videos and config.kind == "renderer" else None
    preset = config.preset or inherited.get("preset") or usual or default_preset(config.kind, data)
    recipe, weights = recipe_of(config.kind, preset), dict[str, Tensor]()
    changes, model = _changes(config, preset, recipe), recipe.config
    if mixture and "reads" in settable(model):
        changes = {"reads": "actions"} | changes
    if there.get("preset") == preset and "muon" in there["model"]:
        changes = {"muon": there["model"]["muon"]} | changes  # A run keeps its optimiser.
    # A two-frame flow run goes on as one, though a new run on its data might be causal.
    stays = there.get("preset") == preset and there.get("model", {}).get("causal") is False
    if recipe.suited and data is not None and changes.get("causal", not stays):
        model = recipe.suited(model, data, changes)
    if inherited.get("preset") == preset:
        model = _with_settings_of(inherited["model"], model)
    kept = {n: getattr(model, n) for n in settable(model)} if origin and not source else {}
    model = changed(model, changes)
    recipe = (recipe.variant and recipe.variant(model)) or recipe
    if mixture and not recipe.mixture:
        raise AgoraError(
            "several datasets, and --hide-actions, are for a causal flow model that reads actions"
        )
    if data is not None:
        if recipe.loader.needs_actions:
            data.need_actions(f"the {preset} preset")
        if recipe.with_backbone and config.backbone is not None:
            backbone = read_run(Folder.at(config.backbone), "renderer")
            model, weights = recipe.with_backbone(model, backbone, not config.untrained_backbone)
            model = changed(model, kept | changes)
        loader: Any = recipe.mixture if mixture else recipe.loader
        model = changed(loader.fit_config(model, mixture or data), kept | changes)
    return ModelPlan(preset, recipe, model, weights, source, origin, mixture)


def _with_settings_of(stored: Json, model: Any) -> Any:
    try:
        earlier = msgspec.convert(stored, type(model))
    except msgspec.ValidationError as error:
        raise AgoraError(f"the run to start from has settings that do not fit: {error}") from None
    return changed(model, {name: getattr(earlier, name) for name in settable(model)})


def _changes(config: TrainConfig, preset: str, recipe: Recipe) -> Json:
    """To the preset's settings. Flags that it has no use for are refused."""
    flags = {name: value for name in FLAGS if (value := getattr(config, name)) is not None}
    unfit = [name for name in flags if name not in settable(recipe.config)]
    if not recipe.learner.has_blocks:
        names = ("shard", "compile", "checkpoint_activations")
        unfit += [name for name in names if getattr(config, name)]
    if recipe.loader.prefetches and config.readers:
        unfit.append("readers")
    if not recipe.learner.has_gradients and config.accumulate > 1:
        unfit.append("accumulate")
    if recipe.with_backbone is None:
        unfit += [name for name in ("backbone", "untrained_backbone") if getattr(config, name)]
    elif config.backbone is None:
        raise AgoraError(f"a {config.kind} needs --backbone: the folder of a flow renderer's run")
    if unfit:
        raise AgoraError(f"the {preset} preset has no --{unfit[0].replace('_', '-')}")
    changes = parse_settings(recipe.config, config.settings)
    if both := [name for name in flags if name in changes and changes[name] != flags[name]]:
        raise AgoraError(f"--set {both[0]} and --{both[0].replace('_', '-')} disagree: give one")
    if changes.get("batch", 0) > LIMITS["batch"]:
        raise AgoraError(f"batch may be {LIMITS['batch']:,} at most, not {changes['batch']:,}")
    return flags | changes
