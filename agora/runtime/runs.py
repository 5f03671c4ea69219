"""A run's folder: `config.json`, the weights for playing, and what resuming needs.

Each file is replaced atomically and is enough for its own purpose, so a run that is killed while
saving is still usable. A run is read from a disk or a URL, and written on a disk.
"""

import dataclasses
import io
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from agora.base.documents import Json
from agora.base.errors import AgoraError, needing_extra
from agora.models.loader import SCENE_LAYOUT
from agora.models.saved import SavedRun
from agora.runtime.old_names import current_config, current_tensors
from agora.store.files.drafts import atomic_file, put_file, sweep
from agora.store.files.folders import HARMLESS, Folder, Location
from agora.store.schema import check_settings
from agora.tokenize.observations import FEATURES, OBSERVATION_VERSION
from agora.tokenize.simulation import SIMULATION_VERSION

CONFIG, WEIGHTS, TRAINING, LOGS = "config.json", "model.safetensors", "training.safetensors", "logs"
OPENINGS = "openings.safetensors"
"""Of a renderer that reads actions: some first frames, for play to start from."""
TRAINED_ON = "episodes.safetensors"
"""Hashes that identify the episodes of its training data."""
RUN_VERSION = 1
SHIPPED = "dungeon-sim", "dungeon-layers", "tutorial-chase"
SHIPPED_RUNS = Path(__file__).parent.parent / "weights"
LAYOUTS: dict[str, Json] = {
    "sim": {"version": SIMULATION_VERSION},
    "renderer": SCENE_LAYOUT,
    "agents": {"version": OBSERVATION_VERSION, "shape": [FEATURES]},
}
"""The inputs that each kind of model reads."""
LONGEST_JSON = 16 << 20
"""Bytes in a config, or in the header of a safetensors file."""

Arrays = dict[str, np.ndarray]
Place = Path | Folder
"""A run, or with `/` one of its files."""


def names_run(spec: str) -> bool:
    """Whether `--sim`, `--renderer` or `--policy` is a run, and not a factory."""
    return "://" in spec or os.path.isdir(os.path.expanduser(spec)) or spec in SHIPPED


def run_at(location: Location) -> Folder:
    """A run to read. A shipped one has a name, which a run of the user's own may hide."""
    shipped = location in SHIPPED and not os.path.isfile(f"{location}/{CONFIG}")
    return Folder.at(SHIPPED_RUNS / str(location) if shipped else location)


def read_config(location: Location, *kinds: str) -> Json:
    """A run's config, checked to be of a given kind and, if it reads tokens, of our layout."""
    run = run_at(location)
    with run.reading(CONFIG):
        if not run.exists(CONFIG):
            raise AgoraError(f"{run} is not a training run: it has no {CONFIG}")
    try:
        config = json.loads(run.read(CONFIG, 0, min(run.size(CONFIG), LONGEST_JSON)))
        if type(version := config["format_version"]) is not int or version < 1:
            raise ValueError(f"the format version is {version!r:.40}")
        if version > RUN_VERSION:  # before all else, which a later version may have changed
            raise AgoraError(
                f"{run} has format version {version}, and this agora reads up to {RUN_VERSION}: "
                "upgrade agora"
            )
        config = current_config(config)
        found, layout = config["kind"], config["tokens"]
        if not isinstance(config.get("game", {}), dict):
            raise TypeError("its game is not an object")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise AgoraError(f"{run / CONFIG} does not describe a run ({error!r:.200})") from None
    if found not in kinds:
        needed = " or ".join(kinds)
        raise AgoraError(f"{run} holds a {found} model, where a {needed} model is needed")
    if layout is not None and layout != LAYOUTS.get(found):
        raise AgoraError(
            f"{run} was trained on token layout {json.dumps(layout)}, and this agora makes "
            f"{json.dumps(LAYOUTS.get(found))}: train it again"
        )
    return config


def read_run(run: Place, kind: str) -> SavedRun:
    """A run's config and its weights for playing, with today's names."""
    config = read_config(run, kind)
    weights, notes = load_arrays(run / WEIGHTS)
    return SavedRun(str(run), config, current_tensors(config, weights), notes["digest"])


def claim_run(folder: Folder, description: Json) -> Path:
    """As `claim_anywhere`, for a command that works on the run's files in place."""
    if not folder.local:
        raise AgoraError(
            f"this command needs a folder on a disk for its run, not {folder}: copy the run there "
            "when it is done. Only train sim, train renderer and train decoder write to a URL"
        )
    claim_anywhere(folder, description)
    return Path(folder.url)


def claim_anywhere(folder: Folder, description: Json) -> bool:
    """Make a new folder this run, or check that it already is. True if it is new."""
    with folder.writing():
        names = {""} if os.path.isfile(folder.url) else set(folder.names()) - HARMLESS
    if names and CONFIG not in names:
        raise AgoraError(f"{folder} holds something that is not a run: name a new or empty folder")
    try:
        if not names:  # Another command may get there first, hence the check below.
            put_file(folder, CONFIG, json.dumps(description, indent=1).encode(), replace=False)
    finally:
        sweep(folder)
    check_settings(folder, read_config(folder, description["kind"]), description)
    return not names


def save_arrays(path: Path, arrays: Arrays, notes: Json) -> None:
    """Write a safetensors file, with a checksum and notes in its metadata."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    run, metadata = Folder.at(path.parent), json.dumps({**notes, "digest": _digest(arrays)})
    try:
        with atomic_file(run, path.name) as draft:
            try:
                save_file(arrays, draft, {"agora": metadata})
            except SafetensorError as error:
                code = re.search(r"\(os error (\d+)\)", str(error))
                raise OSError(int(code[1]) if code else 0, str(error)) from None
            shutil.copymode(run.path(CONFIG), draft)  # safetensors lets only its owner read
    finally:
        sweep(run)


def load_arrays(path: Place) -> tuple[Arrays, Json]:
    with needing_extra("train"):
        from safetensors import SafetensorError, safe_open
        from safetensors.numpy import load
    with _reading(path, SafetensorError) as (run, name):
        if run.local:
            with safe_open(run.path(name), "numpy") as file:
                notes = _notes(file.metadata())
                arrays = {key: file.get_tensor(key) for key in file.keys()}
        else:
            data = run.read(name, 0, run.size(name))  # one request, so of one checkpoint
            notes, arrays = _header_notes(io.BytesIO(data)), load(data)
    if _digest(arrays) != notes["digest"]:
        raise AgoraError(f"{path} is damaged: its checksum does not match")
    return arrays, notes


def read_notes(path: Place) -> Json:
    """Without reading the arrays, and so without checking them."""
    with _reading(path) as (run, name), run.open(name) as file:
        return _header_notes(file)


@contextmanager
def _reading(path: Place, failure: type[Exception] = ValueError) -> Iterator[tuple[Folder, str]]:
    parent, _, name = (place := Folder.at(path)).url.rpartition("/")
    run = dataclasses.replace(place, url=parent or "/")
    with run.reading(name):
        if not run.exists(name):
            raise AgoraError(f"{path} is missing: has the run saved a checkpoint yet?")
        try:
            yield run, name
        except (failure, ValueError, KeyError, TypeError, RecursionError) as error:
            raise AgoraError(f"{path} is damaged, or is not agora's: {error}") from None


def _header_notes(file: IO[bytes]) -> Json:
    if (length := int.from_bytes(file.read(8), "little")) > LONGEST_JSON:
        raise ValueError(f"its header claims {length:,} bytes")
    return _notes(json.loads(file.read(length))["__metadata__"])


def _notes(metadata: dict[str, str]) -> Json:
    notes = json.loads(metadata["agora"])
    if not isinstance(notes["digest"], str):
        raise TypeError("its digest is not text")
    return notes


def _digest(arrays: Arrays) -> str:
    digest = xxhash.xxh3_128()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()
