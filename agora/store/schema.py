"""`agora.json`: what a capture or dataset is, what made it, and what its columns mean."""

import json
import os
import re

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.store.files.drafts import put_file
from agora.store.files.folders import HARMLESS, Folder
from agora.store.manifests import read_document, seal, unseal
from agora.store.validation import wrong_in_header

HEADER = "agora.json"
EPISODES, SHARDS = "episodes", "shards"
"""The folders of a capture and of a dataset that hold their parts."""
FORMAT_VERSION, LATEST_VERSION = 1, 2
"""Data has the first, unless it has a lossy stream, no action columns or frames drawn on read."""
DRAWN_ON_READ = "drawn_on_read"
"""In a schema: the versions of the art and the tokens that its frames need."""
PAIRING = (
    "frames[t] shows states[t], and actions[t] leads from states[t] to states[t + 1]. "
    "With a stride of K, frames[i] and scene[i] show states[i * K]."
)
_ORIGINS = {"import": "import", "recorded": "agora.record", "recorder": "agora.Recorder"}
_TOO_LATE = f"format version %d, and this agora reads up to {LATEST_VERSION}: upgrade agora"
_VERSION = re.compile(rb'"format_version": *(\d{1,9})')


class LaterFormatError(AgoraError):
    """Intact data that this version can neither read nor judge."""


def read_header(root: Folder) -> Json:
    if not root.exists(HEADER):
        if root.local and not root.exists():
            raise AgoraError(f"{root} does not exist")
        raise AgoraError(f"{root} is not a capture or a dataset: it has no {HEADER}")
    try:
        header = unseal(root, HEADER)
    except AgoraError as error:
        # A later format may be sealed in another way, but one flipped bit also makes a 3 of a 1.
        found = _VERSION.search(read_document(root, HEADER))
        if found and int(found[1]) > LATEST_VERSION:
            raise AgoraError(f"{error}. Or it truly has {_TOO_LATE % int(found[1])}") from None
        raise
    version = header.get("format_version")
    if isinstance(version, int) and version > LATEST_VERSION:
        raise LaterFormatError(f"{root} has {_TOO_LATE % version}")
    if key := wrong_in_header(header):
        raise AgoraError(f"{root.path(HEADER)} is damaged: its {key} cannot be right")
    return header


def lossy_quality(schema: Json) -> str | None:
    """Of the first of a schema's or a record's streams that is lossy."""
    return next(
        (one["lossy"] for one in schema.get("streams", {}).values() if one.get("lossy")), None
    )


def check_target(root: Folder, kind: str, settings: Json) -> bool:
    """Whether a folder is already this capture or dataset. Anything else in it is refused."""
    if root.local and os.path.isfile(root.url):
        raise AgoraError(f"{root} is a file: name a new or empty folder")
    with root.writing():
        others = [name for name in root.names() if name not in HARMLESS]
    if HEADER not in others:
        if others:
            raise AgoraError(
                f"{root} is not empty and is not a {kind} (it holds {others[0]}): "
                "name a new or empty folder"
            )
        return False
    header = read_header(root)
    if header["kind"] != kind:
        raise AgoraError(f"{root} holds a {header['kind']}, not a {kind}: name another folder")
    if kind == "capture" and (there := _origin(header["settings"])) != (now := _origin(settings)):
        raise AgoraError(
            f"{root} was made with other settings, by {there}, so {now} cannot add to it: name "
            "another folder. build-dataset takes several captures of one game"
        )
    check_settings(root, header["settings"], settings)
    return True


def _origin(settings: Json) -> str:
    usual = "capture --env" if "env" in settings else "capture"
    return _ORIGINS.get(str(settings.get("source")), usual)


def check_settings(root: Folder, old: Json, new: Json) -> None:
    """Refuse to go on with a folder that other settings began."""
    if found := differences(old, new):
        raise AgoraError(
            f"{root} was made with other settings: {found}. "
            "Use the same settings, or another folder"
        )


def differences(old: Json, new: Json, prefix: str = "") -> str:
    """In words, and empty if there are none. Within nested settings, only what differs is named."""
    new, found = json.loads(json.dumps(new)), []
    for name in old | new:
        there, now = old.get(name), new.get(name)
        if isinstance(there, dict) and isinstance(now, dict) and there.keys() == now.keys():
            found.append(differences(there, now, f"{prefix}{name}."))
        elif there != now:
            found.append(f"{prefix}{name} is {json.dumps(there)} there and {json.dumps(now)} now")
    return "; ".join(filter(None, found))


def claim(root: Folder, kind: str, settings: Json, schema: Json, rate: float) -> None:
    """Make a new folder this capture or dataset, or check that it already is."""
    if not check_target(root, kind, settings):
        header = {
            "kind": kind,
            "format_version": format_of(schema),
            "rate": rate,
            "pairing": PAIRING,
            "settings": settings,
            "schema": schema,
        }
        put_file(root, HEADER, seal(header, indent=1), replace=False)
        check_target(root, kind, settings)  # another process may have won, with other settings


def format_of(schema: Json) -> int:
    """The earliest version that can hold such data."""
    later = lossy_quality(schema) or not schema["action_space"] or DRAWN_ON_READ in schema
    return LATEST_VERSION if later else FORMAT_VERSION
