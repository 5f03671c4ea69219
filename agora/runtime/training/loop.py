"""The one training loop. It never asks which model it holds."""

import contextlib
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from agora.errors import AgoraError
from agora.models.learner import Learner
from agora.runtime.runs import LOGS
from agora.runtime.training.checkpoints import Tally, resume, save
from agora.runtime.training.hardware import Hardware
from agora.store.progress import Progress

SAVE_SECONDS = 120
LOG_STEPS = 50


class Feed(Protocol):
    """A model's data."""

    def batch(self, step: int) -> Any:
        """Decided by the step alone, so that a resumed run sees what an unbroken one would."""

    def validation(self) -> Iterable[Any]:
        """Held-out batches, the same on every call."""

    def picture(self, learner: Any) -> np.ndarray:
        """uint8 (H, W, 3): the model beside the truth, on held-out data."""


@dataclass(frozen=True)
class Budget:
    """For the whole run, earlier commands included. One of the two is set."""

    steps: int | None = None
    seconds: float | None = None

    def spent(self, tally: Tally) -> float:
        return tally.steps if self.steps is not None else tally.seconds

    @property
    def total(self) -> float:
        return self.steps if self.steps is not None else self.seconds or 0


def fit(
    run: Path, learner: Learner, feed: Feed, budget: Budget, hardware: Hardware, progress: Progress
) -> Tally:
    """Train until the budget is spent. Ctrl-C saves, and is then raised again."""
    learner.to(hardware.device)
    optimizer = learner.optimizer()
    tally = resume(run, learner, optimizer)
    if tally.steps:
        progress.note(f"Resuming after {tally.steps:,} steps and {tally.seconds / 60:.1f} minutes.")
    before, unit = int(budget.spent(tally)), "seconds" if budget.steps is None else "steps"
    progress.begin("Training", max(math.ceil(budget.total) - before, 1), unit)

    with SummaryWriter(run / LOGS, purge_step=tally.steps + 1) as log, _held_interrupt() as stop:
        began, saved, shown = time.monotonic() - tally.seconds, tally.seconds, before
        unsaved = False
        while budget.spent(tally) < budget.total and not stop.is_set():
            with hardware.autocast():
                loss, metrics = learner.loss(feed.batch(tally.steps))
            _check_finite(loss.item(), tally, run)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            tally.steps, tally.seconds, unsaved = tally.steps + 1, time.monotonic() - began, True

            if tally.steps % LOG_STEPS == 1:
                for name, value in {"loss": loss.detach(), **metrics}.items():
                    log.add_scalar(f"train/{name}", float(value), tally.steps)
            if (done := int(min(budget.spent(tally), budget.total))) > shown:
                progress.advance(done - shown)
                shown = done
            if tally.seconds - saved >= SAVE_SECONDS:
                _validate(learner, feed, hardware, tally, log, run)
                save(run, learner, optimizer, tally)
                saved, unsaved = tally.seconds, False
        if unsaved:
            _validate(learner, feed, hardware, tally, log, run)
            save(run, learner, optimizer, tally)
    if stop.is_set():
        raise KeyboardInterrupt
    return tally


def _validate(
    learner: Learner, feed: Feed, hardware: Hardware, tally: Tally, log: SummaryWriter, run: Path
) -> None:
    """Score held-out data. Weights that have gone bad are caught here, before they are saved."""
    for weight in learner.parameters():
        _check_finite(weight.detach().sum().item(), tally, run)
    values = defaultdict(list)
    learner.eval()
    with torch.no_grad(), torch.random.fork_rng([]), hardware.autocast():
        for batch in feed.validation():
            loss, metrics = learner.loss(batch)
            for name, value in {"loss": loss, **metrics}.items():
                values[name].append(float(value))
        tally.validation = {name: float(np.mean(each)) for name, each in values.items()}
        _check_finite(tally.validation["loss"], tally, run)
        log.add_image("sample", feed.picture(learner), tally.steps, dataformats="HWC")
    learner.train()
    for name, value in tally.validation.items():
        log.add_scalar(f"validation/{name}", value, tally.steps)


def _check_finite(value: float, tally: Tally, run: Path) -> None:
    if not math.isfinite(value):
        raise AgoraError(
            f"the loss or a weight is {value} after {tally.steps:,} steps, so training stopped. "
            f"The last good checkpoint in {run}, if there is one, is unchanged"
        )


@contextlib.contextmanager
def _held_interrupt() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C or SIGTERM into an event, so that no step is left half done."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def hold(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    previous = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
