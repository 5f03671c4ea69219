"""`agora import FOLDER`: a dataset in another project's format, or numbered images with logs."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.progress import SILENT, Progress
from agora.formats.datasets.array_files import SUFFIXES
from agora.formats.datasets.recognising import recognised, visible_files
from agora.formats.datasets.run import DatasetImport, DatasetOptions
from agora.formats.video_log.config import ImportConfig
from agora.formats.video_log.folders import image_recordings
from agora.formats.video_log.run import ImportJob
from agora.store.collection import Data
from agora.store.files.folders import Folder
from agora.store.files.hub import downloaded, on_hub

_FOR_ARRAYS = {"arrays": "--array", "timing": "--timing"}


def run_import(
    sources: Sequence[str],
    out: str | None,
    logs: tuple[Sequence[str], Sequence[str]],
    options: Json,
    flags: Mapping[Any, str],
    progress: Progress = SILENT,
    dry_run: bool = False,
) -> Data | Json:
    """The capture, or with `dry_run` a preview. `logs` are of actions and of states, and `flags`
    has the spelling of each option that the user gave."""
    (actions, states), [first, *others] = logs, sources
    path = Path(downloaded(first, progress) if on_hub(first) else first).expanduser().absolute()
    names = [field.name for field in dataclasses.fields(DatasetOptions)]
    chosen = DatasetOptions(**{name: options[name] for name in names})
    whole = not others and (path.is_dir() or path.suffix.lower() in SUFFIXES)
    if whole and (source := recognised(path, chosen)):
        if unused := [
            flags[name]
            for name in flags
            if name in ("actions", "states", *options) and name not in names
        ]:
            raise AgoraError(f"{unused[0]} is for a log, and {first} holds its own actions")
        with source.files:
            job = DatasetImport(source, chosen, progress)
            return job.preview() if dry_run else job.write(Folder.at(str(out)))
    if unused := [flag for name, flag in _FOR_ARRAYS.items() if options[name]]:
        raise AgoraError(f"{unused[0]} is for .npz and HDF5 files")
    config = ImportConfig.from_options({k: x for k, x in options.items() if k not in _FOR_ARRAYS})
    recordings = (
        image_recordings(path, visible_files(path), actions) if whole else [(sources, actions)]
    )
    for number, (views, log) in enumerate(recordings):
        place = number if len(recordings) > 1 else None
        recording = ImportJob(out, views, log, states, config, progress, place)
        result = recording.preview() if dry_run else recording.write()
        if dry_run:
            break
    return result
