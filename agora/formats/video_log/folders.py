"""Finding the recordings in a folder of numbered images: each one's views, and its log."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agora.base.errors import AgoraError
from agora.media.image_sequence import SUFFIXES, numbered_images

LOGS = (".csv", ".tsv", ".jsonl", ".parquet", ".json", ".txt")
"""The last two count only where there is none of the others, as they are often no logs."""


class ImageRecording(NamedTuple):
    views: list[str]
    actions: list[str]


def image_recordings(
    root: Path, files: Sequence[Path], actions: Sequence[str]
) -> list[ImageRecording]:
    """`files` are all below `root`. A log goes with the folders of images at or below its own."""
    folders = dict.fromkeys(file.parent for file in files if file.suffix.lower() in SUFFIXES)
    if not (views := [folder for folder in folders if len(numbered_images(folder)) > 1]):
        raise AgoraError(
            f"{root} is in no format that import knows: LeRobot, Minari, .npz or HDF5 files, or "
            "numbered images. For a video, name the file"
        )
    if actions:
        return [ImageRecording([*map(str, views)], list(actions))]
    logs, recordings = defaultdict[Path, list[Path]](list), defaultdict[Path, list[str]](list)
    for file in (file for file in files if file.suffix.lower() in LOGS):
        logs[file.parent].append(file)
    if not logs:
        return [ImageRecording([str(view)], []) for view in views]
    for view in views:
        found = next((logs[folder] for folder in (view, *view.parents) if folder in logs), [])
        found = [file for file in found if file.suffix.lower() in LOGS[:-2]] or found
        if len(found) > 1:  # Each may be named for its folder.
            found = [file for file in found if file.stem == view.name] or found
        if len(found) != 1:
            why = f"either {found[0].name} or {found[1].name}" if found else "no log"
            raise AgoraError(f"the images in {view} go with {why}: name one with --actions")
        recordings[found[0]].append(str(view))
    return [ImageRecording(views, [str(log)]) for log, views in recordings.items()]
