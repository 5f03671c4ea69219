"""A run's folder: `config.json`, the weights for playing, and what resuming needs.

Each file is replaced atomically and is enough for its own purpose, so a run that is killed while
saving is still usable.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from agora.errors import AgoraError, needing_extra
from agora.store.drafts import PARTIAL, put_file, sweep
from agora.store.folders import Folder
from agora.store.manifests import Json
from agora.store.schema import check_settings
from agora.tokenize.observations import FEATURES, OBSERVATION_VERSION
from agora.tokenize.simulation import SIMULATION_VERSION
from agora.tokenize.tokens import FIELDS, TOKENS, TOKENS_VERSION

CONFIG, WEIGHTS, TRAINING, LOGS = "config.json", "model.safetensors", "training.safetensors", "logs"
OPENINGS = "openings.safetensors"
"""Of a renderer that reads actions: some first frames, for play to start from."""
RUN_VERSION = 1
LAYOUTS: dict[str, Json] = {
    "sim": {"version": SIMULATION_VERSION},
    "renderer": {"version": TOKENS_VERSION, "shape": [TOKENS, FIELDS]},
    "agents": {"version": OBSERVATION_VERSION, "shape": [FEATURES]},
}
"""The inputs that each kind of model reads."""

Arrays = dict[str, np.ndarray]


def read_config(run: Path, *kinds: str) -> Json:
    """A run's config, checked to be of a given kind and, if it reads tokens, of our layout."""
    try:
        config = json.loads((run / CONFIG).read_text(encoding="utf-8-sig"))
        version, found, layout = config["format_version"], config["kind"], config["tokens"]
        later = version > RUN_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise AgoraError(f"{run} is not a training run: it has no {CONFIG}") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise AgoraError(f"{run / CONFIG} does not describe a run ({error!r})") from None
    if later:
        raise AgoraError(
            f"{run} has format version {version}, and this agora reads up to {RUN_VERSION}: "
            "upgrade agora"
        )
    if found not in kinds:
        needed = " or ".join(kinds)
        raise AgoraError(f"{run} holds a {found} model, where a {needed} model is needed")
    if layout is not None and layout != LAYOUTS.get(found):
        raise AgoraError(
            f"{run} was trained on token layout {json.dumps(layout)}, and this agora makes "
            f"{json.dumps(LAYOUTS.get(found))}: train it again"
        )
    return config


def claim_run(folder: Folder, description: Json) -> Path:
    """Make a new folder this run, or check that it already is."""
    run = Path(folder.url)
    if not folder.local:
        raise AgoraError(f"a run needs a folder on a disk, not {folder}")
    with folder.writing():
        if folder.exists(CONFIG):
            check_settings(folder, read_config(run, description["kind"]), description)
        elif run.is_file() or set(folder.names()) - {PARTIAL}:
            raise AgoraError(f"{run} holds something that is not a run: name a new or empty folder")
        else:
            put_file(folder, CONFIG, json.dumps(description, indent=1).encode())
            sweep(folder)
    return run


def save_arrays(path: Path, arrays: Arrays, notes: Json) -> None:
    """Write a safetensors file, with a checksum and notes in its metadata."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    draft = path.with_name(f".{path.name}.partial")
    metadata = {"agora": json.dumps({**notes, "digest": _digest(arrays)})}
    try:
        with Folder.at(path.parent).writing():
            save_file(arrays, draft, metadata)
            shutil.copymode(path.with_name(CONFIG), draft)  # safetensors lets only its owner read
            with open(draft, "rb") as file:
                os.fsync(file.fileno())
            os.replace(draft, path)
    except SafetensorError as error:
        raise AgoraError(f"cannot write {path}, so the last checkpoint stays: {error}") from None
    finally:
        draft.unlink(missing_ok=True)


def load_arrays(path: Path) -> tuple[Arrays, Json]:
    with _opened(path) as file:
        notes = json.loads(file.metadata()["agora"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}
    if _digest(arrays) != notes.get("digest"):
        raise AgoraError(f"{path} is damaged: its checksum does not match")
    return arrays, notes


def read_notes(path: Path) -> Json:
    with _opened(path) as file:
        return json.loads(file.metadata()["agora"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needing_extra("train"):
        from safetensors import SafetensorError, safe_open
    if not path.is_file():
        raise AgoraError(f"{path} is missing: has the run saved a checkpoint yet?")
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise AgoraError(f"{path} is damaged, or is not agora's: {error}") from None


def _digest(arrays: Arrays) -> str:
    digest = xxhash.xxh3_128()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()
