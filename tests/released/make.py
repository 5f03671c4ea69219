"""Write the folder of a new format version: `python -m tests.released.make format-2`."""

import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from agora.runtime.runs import LOGS, TRAINING
from agora.runtime.training.presets import PRESETS
from agora.runtime.training.train import TrainConfig, train
from tests import other_game
from tests.released import reading

SHRUNK = {
    ("sim", "small"): {"width": 8, "depth": 1, "heads": 2, "hidden": 16, "pair_width": 8},
    ("renderer", "flow-tiny"): {"patches": 48, "width": 8, "depth": 1, "heads": 1},
}
"""So that all of a folder stays under 1 MB."""


def shrunk(kind, preset):
    recipe = PRESETS[kind][preset]
    return recipe._replace(config=dataclasses.replace(recipe.config, **SHRUNK[kind, preset]))


def make(folder):
    folder.mkdir()
    capture(folder / "capture", CaptureConfig(episodes=1, ticks=6, views=1), 1)
    build_dataset([folder / "capture"], folder / "dataset", DatasetConfig(size=(40, 30)), 1)
    other_game.record(folder / "other-capture", episodes=3, ticks=8)
    config = DatasetConfig(val=0.34, test=0)
    build_dataset([folder / "other-capture"], folder / "other-dataset", config, 1)

    for kind, preset in SHRUNK:
        PRESETS[kind][preset] = shrunk(kind, preset)
    with tempfile.TemporaryDirectory() as scratch:
        capture(f"{scratch}/capture", CaptureConfig(episodes=12, ticks=200, frames=False), 1)
        build_dataset([f"{scratch}/capture"], f"{scratch}/dataset", DatasetConfig(), 1)
        train(f"{scratch}/dataset", folder / "sim", TrainConfig(kind="sim", steps=1500))
    (folder / "sim" / TRAINING).unlink()
    config = TrainConfig(kind="renderer", preset="flow-tiny", steps=300)
    train(folder / "other-dataset", folder / "flow", config)
    for run in ("sim", "flow"):
        shutil.rmtree(folder / run / LOGS)

    expected = {name: reading.described(folder / name) for name in reading.DATA}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    outputs = {"simulated": reading.simulated(folder), "drawn": reading.drawn(folder)}
    np.savez_compressed(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
