"""Compile the kernels that nearly every test needs, so that each worker does not do it again."""

import tempfile
from pathlib import Path

from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "capture")
        capture(source, CaptureConfig(episodes=6, ticks=1, views=1), workers=1)
        build_dataset([source], Path(folder, "dataset"), DatasetConfig(size=(80, 60)), workers=1)
