"""Manifests: JSON that carries its own checksum, and lists a folder's files with theirs."""

import functools
import json
import re
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Part:
    """A finished folder: an episode of a capture, or a shard or the root of a dataset."""

    folder: Folder

    def manifest(self) -> Json:
        manifest, where = unseal(self.folder, MANIFEST), self.folder.path(MANIFEST)
        files = manifest.get("files")
        if not isinstance(files, dict) or not all(
            isinstance(entry, dict) and isinstance(entry.get("bytes"), int) and "xxh3" in entry
            for entry in files.values()
        ):
            raise AgoraError(f"{where} is damaged: it does not list files with their checksums")
        self.__dict__["files"] = {inside(name, where): entry for name, entry in files.items()}
        return manifest

    @functools.cached_property
    def files(self) -> dict[str, Json]:
        return self.manifest()["files"]

    @property
    def total_size(self) -> int:
        return self.folder.size(MANIFEST) + sum(entry["bytes"] for entry in self.files.values())

    def entry(self, name: str) -> Json:
        if name not in self.files:
            raise AgoraError(f"{self.folder.path(MANIFEST)} does not list {name}")
        return self.files[name]

    def size(self, name: str) -> int:
        """A file's size, which must be what the manifest says."""
        expected, found = self.entry(name)["bytes"], self.folder.size(name)
        if found != expected:
            raise self.damaged(name, f"it has {found} bytes where {expected} were written")
        return found

    def read(self, name: str) -> bytes:
        """A whole file, checked."""
        data = self.folder.read(name, 0, self.size(name))
        if xxhash.xxh3_64_hexdigest(data) != self.files[name]["xxh3"]:
            raise self.damaged(name, "its checksum does not match")
        return data

    def read_tail(self, name: str) -> bytes:
        """The end of a file that has a checksum for it, such as a Parquet footer."""
        size, entry = self.size(name), self.files[name]
        start = min(max(entry.get("tail_start", 0), 0), size)
        data = self.folder.read(name, start, size - start)
        if xxhash.xxh3_64_hexdigest(data) != entry.get("tail_xxh3", entry["xxh3"]):
            raise self.damaged(name, "the checksum of its footer does not match")
        return data

    def check(self, name: str) -> None:
        """Check a file of any size."""
        self.size(name)
        checksum = xxhash.xxh3_64()
        with self.folder.open(name) as file, self.folder.reading(name):
            while data := file.read(1 << 20):
                checksum.update(data)
        if checksum.hexdigest() != self.files[name]["xxh3"]:
            raise self.damaged(name, "its checksum does not match")

    def damaged(self, name: str, why: str) -> AgoraError:
        return AgoraError(f"{self.folder.path(name)} is damaged: {why}")
