"""A run's TensorBoard log."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from agora.runtime.runs import LOGS
from agora.store.progress import Progress


class Log:
    """Writes nothing without a run, or without TensorBoard. Entries after `steps` are dropped."""

    def __init__(self, run: Path | None, steps: int, progress: Progress) -> None:
        self._writer = None
        if run is None:
            return
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            progress.note("tensorboard is not installed, so this run keeps no logs.")
        else:
            self._writer = SummaryWriter(run / LOGS, purge_step=steps + 1)

    def numbers(self, group: str, values: Mapping[str, float], step: int) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def picture(self, pixels: np.ndarray, step: int) -> None:
        if self._writer:
            self._writer.add_image("sample", pixels, step, dataformats="HWC")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
