"""Manifests: JSON that carries its own checksum, and lists a folder's files with theirs."""

import json
import re
from typing import Any, TypeAlias

import xxhash

from agora.errors import AgoraError
from agora.store.folders import Folder

Json: TypeAlias = dict[str, Any]

MANIFEST = "manifest.json"
LARGEST_DOCUMENT = 64 << 20
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


def digest_of(value: Any) -> str:
    """A hash of anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return xxhash.xxh3_128_hexdigest(text.encode())


def seal(document: Json, indent: int | None = None) -> bytes:
    return json.dumps({**document, "checksum": digest_of(document)}, indent=indent).encode()


def parse(folder: Folder, name: str) -> Json:
    """A JSON object, whose checksum is still to be checked."""
    size = folder.size(name)
    if size > LARGEST_DOCUMENT:
        raise AgoraError(f"{folder.path(name)} is damaged: {size} bytes is too large for it")
    try:
        document = json.loads(folder.read(name, 0, size))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise AgoraError(f"{folder.path(name)} is damaged: it is not a JSON object")
    return document


def unseal(folder: Folder, name: str, document: Json | None = None) -> Json:
    document = dict(document or parse(folder, name))
    if document.pop("checksum", None) != digest_of(document):
        raise AgoraError(f"{folder.path(name)} is damaged: its checksum does not match")
    return document


def inside(name: Any, where: str) -> str:
    """A relative name from stored data, refused if it could lead out of its folder."""
    if not isinstance(name, str) or not _INSIDE.fullmatch(name):
        raise AgoraError(f"{where} is damaged: it names {name!r}, which is not inside its folder")
    return name


def listed_files(manifest: Json, where: str) -> dict[str, Json]:
    files = manifest.get("files")
    if not isinstance(files, dict) or not all(
        isinstance(entry, dict) and isinstance(entry.get("bytes"), int) and "xxh3" in entry
        for entry in files.values()
    ):
        raise AgoraError(f"{where} is damaged: it does not list files with their checksums")
    return {inside(name, where): entry for name, entry in files.items()}
