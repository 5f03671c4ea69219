"""From a dataset and a preset's name to a trained run."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from agora.capture.farm import allowed_cores
from agora.errors import AgoraError
from agora.models.layers.training import LAYERS, LayersLearner
from agora.models.learner import Learner
from agora.models.simulation import BASE, SMALL, SimulationLearner
from agora.runtime.runs import CONFIG, LAYOUTS, RUN_VERSION, read_config
from agora.runtime.splits import check_tokens
from agora.runtime.training.hardware import choose_hardware
from agora.runtime.training.layers_feed import LayersFeed
from agora.runtime.training.loop import Budget, Feed, fit
from agora.runtime.training.simulation_feed import SimulationFeed
from agora.store.collection import Data, open_data
from agora.store.drafts import PARTIAL, put_file, sole_writer, sweep
from agora.store.folders import Folder, Location
from agora.store.manifests import Json
from agora.store.progress import SILENT, Progress
from agora.store.schema import check_settings

DEFAULT_MINUTES = 10


class Recipe(NamedTuple):
    config: Any
    learner: Callable[[Any], Learner]
    feed: Callable[[Data, Any, int], Feed]


PRESETS = {
    "sim": {
        "small": Recipe(SMALL, SimulationLearner, SimulationFeed),
        "base": Recipe(BASE, SimulationLearner, SimulationFeed),
    },
    "renderer": {"layers": Recipe(LAYERS, LayersLearner, LayersFeed)},
}
"""The first of each kind is its default."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    kind: str
    preset: str | None = None
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    device: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.preset is not None and self.preset not in PRESETS[self.kind]:
            known = ", ".join(PRESETS[self.kind])
            raise AgoraError(f"unknown {self.kind} preset {self.preset!r}: choose from {known}")
        if self.steps is not None and self.minutes is not None:
            raise AgoraError("give --steps or --minutes, not both")
        for name in ("steps", "minutes", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise AgoraError(f"--{name} must be more than 0, not {value}")
        if not 0 <= self.seed < 2**63:
            raise AgoraError(f"--seed runs from 0 to 2**63 - 1, not {self.seed}")

    @property
    def name(self) -> str:
        return self.preset or next(iter(PRESETS[self.kind]))

    @property
    def budget(self) -> Budget:
        if self.steps is not None:
            return Budget(steps=self.steps)
        return Budget(seconds=60 * (self.minutes or DEFAULT_MINUTES))


def dry_run(config: TrainConfig) -> Json:
    """What would be trained. No weights are allocated."""
    recipe = PRESETS[config.kind][config.name]
    with torch.device("meta"):
        parameters = recipe.learner(recipe.config).parameter_count()
    model = asdict(recipe.config)
    return {"preset": config.name, "parameters": parameters, "steps": 0, "model": model}


def train(
    dataset: Location, out: Location, config: TrainConfig, progress: Progress = SILENT
) -> Json:
    """Train into the folder `out`, or go on with the run that is there."""
    recipe, data, folder = PRESETS[config.kind][config.name], open_data(dataset), Folder.at(out)
    if not folder.local:
        raise AgoraError(f"a run needs a folder on a disk, not {folder}")
    check_tokens(data)
    feed = recipe.feed(data, recipe.config, config.seed)
    # One core is left to the feed: torch's threads spin while they wait for one that has none.
    torch.set_num_threads(config.threads or max(allowed_cores() - 1, 1))
    torch.manual_seed(config.seed)
    learner = recipe.learner(recipe.config)
    hardware = choose_hardware(config.device, learner.cpu_only)
    description = {
        "kind": config.kind,
        "format_version": RUN_VERSION,
        "preset": config.name,
        "model": asdict(recipe.config),
        "tokens": LAYOUTS[config.kind],
        "seed": config.seed,
        "dataset": data.digest,
    }
    _claim(folder, description)
    parameters = learner.parameter_count()
    progress.note(f"{config.name}: {parameters:,} parameters, on {hardware}.")
    with sole_writer(folder):
        tally = fit(Path(folder.url), learner, feed, config.budget, hardware, progress)
    return {"preset": config.name, "parameters": parameters, **asdict(tally)}


def _claim(folder: Folder, description: Json) -> None:
    """Make a new folder this run, or check that it already is."""
    run = Path(folder.url)
    if folder.exists(CONFIG):
        check_settings(folder, read_config(run, description["kind"]), description)
    elif run.is_file() or set(folder.names()) - {PARTIAL}:
        raise AgoraError(f"{run} holds something that is not a run: name a new or empty folder")
    else:
        put_file(folder, CONFIG, json.dumps(description, indent=1).encode())
        sweep(folder)
