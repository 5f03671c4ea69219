"""A learner, its optimiser and its progress, to and from a run's folder.

The files hold whole tensors, so they fit any number of ranks, sharded or not. Every rank takes
part in saving and resuming, and only the main one touches the folder.
torch.distributed.checkpoint is not used, as it would pickle a part of the run.
"""

import contextlib
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
import torch
from torch import Tensor

from agora.base.caches import cache_folder
from agora.base.documents import Count, Json, digest_of
from agora.base.errors import AgoraError
from agora.base.progress import Progress
from agora.runtime import runs
from agora.runtime.old_names import current_tensors
from agora.runtime.runs import LOGS, OPENINGS, TRAINED_ON, TRAINING, WEIGHTS
from agora.runtime.training.scaling import distribute, full_tensor
from agora.runtime.training.trainer import Trainer
from agora.store.files.drafts import sole_writer
from agora.store.files.folders import Folder
from agora.store.files.leases import check_lease

Tensors = dict[str, Tensor]
Amount = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]


@dataclass
class TrainState:
    """How far a run has come, over all the commands that worked on it."""

    steps: Count = 0
    batches: Count = 0
    """Over all ranks. It is also the number of the next one."""
    seconds: Amount = 0
    data_wait: Amount = 0
    """The latest command's `Trainer.data_wait`, on the rank that waited most."""
    validation: dict[str, float] = field(default_factory=dict)


class RunDirectory:
    """Checkpoints are written to `local`, and resumed from `home`. On a disk the two are one.

    For a URL, `local` is in the cache. It is the same for each command, so that the next one finds
    what a killed one left.
    """

    def __init__(self, home: Folder, description: Json, progress: Progress) -> None:
        self.home, self.description, self._progress = home, description, progress
        key = digest_of([home.url, description])[:16]
        self.local = Path(home.url) if home.local else Path(cache_folder("runs"), key)
        self._copied: dict[Path, tuple[int, int]] = {}

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """For the main rank. A checkpoint that could not be copied home stays for the rerun."""
        new = runs.claim_anywhere(self.home, self.description)
        with sole_writer(self.home):
            if self.home.local:
                yield
                return
            local = Folder(str(self.local))
            if not new and _steps_in(local) > _steps_in(self.home):
                self._progress.note(f"Copying a later checkpoint from {local} to {self.home}.")
                self._copy_home()
            shutil.rmtree(self.local, ignore_errors=True)
            try:
                runs.claim_anywhere(local, self.description)
                yield
                self._copy_home()
            finally:
                if not self._holds_more():
                    shutil.rmtree(self.local, ignore_errors=True)

    def saved(self, last: bool) -> None:
        """Copy what is new home. Unless it is the `last` time, a failure waits for the next."""
        if self.home.local:
            return
        check_lease(self.home)
        try:
            self._copy_home()
        except AgoraError as error:
            if last:
                raise
            self._progress.note(f"Training goes on, and its next save will try again: {error}")

    def _copy_home(self) -> None:
        for path in self._changed():
            try:
                check_lease(self.home)
                with self.home.writing(), path.open("rb") as file:
                    self.home.put(path.relative_to(self.local).as_posix(), file)
            except AgoraError as error:
                if not self._holds_more():
                    raise
                raise AgoraError(
                    f"{error}. The latest checkpoint is kept in {self.local}, and the same "
                    "command on this machine goes on from it"
                ) from None
            self._copied[path] = _stamp(path)

    def _holds_more(self) -> bool:
        return self.local / TRAINING in self._changed()

    def _changed(self) -> list[Path]:
        """In the order of saving, which resuming relies on."""
        paths = [self.local / name for name in (OPENINGS, TRAINED_ON, TRAINING, WEIGHTS)]
        paths += sorted(self.local.glob(f"{LOGS}/*"))
        return [path for path in paths if path.exists() and self._copied.get(path) != _stamp(path)]


def save(run: RunDirectory, trainer: Trainer, state: TrainState, last: bool = True) -> None:
    """Unless it is the `last` save, a bucket that cannot be reached is no error."""
    ranks = trainer.hardware.ranks

    def write(file: str, tensors: Tensors) -> None:
        arrays = {}
        for name, tensor in tensors.items():
            whole = full_tensor(tensor)
            if ranks.is_main:
                arrays[name] = whole.cpu().contiguous().numpy()
        if ranks.is_main:
            runs.save_arrays(run.local / file, arrays, asdict(state))
        ranks.barrier()

    tensors = {f"model/{name}": value for name, value in trainer.learner.state_dict().items()}
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{number}/{name}": value for name, value in moments.items()}
    write(TRAINING, tensors)
    write(WEIGHTS, trainer.learner.export())
    if ranks.is_main:
        run.saved(last)


def resume(run: RunDirectory, trainer: Trainer) -> TrainState:
    hardware, optimizer, own = trainer.hardware, trainer.optimizer, trainer.learner.state_dict()
    ranks = hardware.ranks
    stored, state, cut_off = Tensors(), TrainState(), False
    exported = run.home.exists(WEIGHTS) and not run.home.exists(TRAINING)
    if exported and trainer.learner.resumes_from_export:
        arrays, notes = runs.load_arrays(run.home / WEIGHTS)
        trainer.learner.start_from(arrays)
        return _state_in(notes, run.home / WEIGHTS)
    if ranks.is_main:
        stored, state, cut_off = _read(run.home, run.description, own)
    layout = {name: (tuple(x.shape), str(x.dtype).split(".")[1]) for name, x in stored.items()}
    layout, state, cut_off = ranks.broadcast((layout, state, cut_off))
    if not layout:
        return state
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    states: dict[int, Tensors] = defaultdict(dict)
    for name, (shape, dtype) in layout.items():
        if ranks.is_main:
            whole = stored.pop(name)
        else:
            whole = torch.empty(shape, dtype=getattr(torch, dtype), device="meta")
        part, _, rest = name.partition("/")
        if part == "model":
            own[rest].copy_(distribute(whole, own[rest], hardware))
        elif part == "optimizer":
            number, _, key = rest.partition("/")
            states[int(number)][key] = distribute(whole, weights[int(number)], hardware)
    optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(states)})
    if cut_off:
        save(run, trainer, state)
    return state


def _read(run: Folder, description: Json, own: Tensors) -> tuple[Tensors, TrainState, bool]:
    """The last item is whether the last save was cut off between its two files."""
    if not run.exists(TRAINING):
        if run.exists(WEIGHTS):
            raise AgoraError(
                f"{run} holds a trained model but no {TRAINING}, so it cannot be resumed: "
                "use the model as it is, or train into another folder"
            )
        return {}, TrainState(), False
    arrays, notes = runs.load_arrays(run / TRAINING)
    arrays = current_tensors(description, arrays)
    shapes = {name: values.shape for name, values in arrays.items() if name.startswith("model/")}
    if shapes != {f"model/{name}": tuple(tensor.shape) for name, tensor in own.items()}:
        raise AgoraError(f"{run / TRAINING} does not fit this model")
    state = _state_in(notes, run / TRAINING)
    cut_off = not run.exists(WEIGHTS) or runs.read_notes(run / WEIGHTS).get("steps") != state.steps
    return {name: torch.from_numpy(values) for name, values in arrays.items()}, state, cut_off


def _state_in(notes: Json, file: Folder) -> TrainState:
    try:
        return msgspec.convert({name: notes[name] for name in asdict(TrainState())}, TrainState)
    except (KeyError, msgspec.ValidationError):
        raise AgoraError(f"{file} is damaged: it does not say how far the run has come") from None


def _steps_in(run: Folder) -> int:
    return runs.read_notes(run / TRAINING).get("steps", 0) if run.exists(TRAINING) else 0


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
