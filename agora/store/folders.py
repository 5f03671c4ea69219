"""A folder on this machine, or behind any URL that fsspec understands."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

from agora.errors import AgoraError

Location: TypeAlias = "str | os.PathLike[str] | Folder"


@dataclass(frozen=True)
class Folder:
    """Only a name, with nothing held open, so it survives pickling and forks."""

    url: str

    @staticmethod
    def at(location: Location) -> "Folder":
        if isinstance(location, Folder):
            return location
        text = os.fspath(location).removeprefix("file://")
        if not text:
            raise AgoraError("the path is empty: name a folder")
        if "://" in text:
            return Folder(text.rstrip("/"))
        return Folder(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path(name))

    @property
    def local(self) -> bool:
        return "://" not in self.url

    def path(self, name: str = "") -> str:
        return f"{self.url}/{name}" if name else self.url

    def exists(self, name: str = "") -> bool:
        if self.local:
            return os.path.exists(self.path(name))
        system, path = self._remote(name)
        return system.exists(path)

    def names(self) -> list[str]:
        """What is directly inside, sorted. A missing folder holds nothing."""
        try:
            if self.local:
                return sorted(os.listdir(self.url))
            system, path = self._remote("")
            return sorted(item.rstrip("/").rpartition("/")[2] for item in system.ls(path, False))
        except FileNotFoundError:
            return []

    def holding(self, file_name: str) -> list[str]:
        """The folders directly inside that hold such a file, sorted."""
        return [name for name in self.names() if self.exists(f"{name}/{file_name}")]

    def sizes(self) -> dict[str, int]:
        """The size of every file below, by its name from here."""
        system, path = self._remote("")
        return {
            name.removeprefix(path).lstrip("/"): info["size"]
            for name, info in system.find(path, detail=True).items()
            if not name.endswith("/")
        }

    def remove(self, name: str) -> None:
        system, path = self._remote(name)
        system.rm_file(path)

    def size(self, name: str) -> int:
        with self.reading(name):
            if self.local:
                return os.path.getsize(self.path(name))
            system, path = self._remote(name)
            return system.size(path)

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of a file."""
        with self.reading(name):
            if not self.local:
                system, path = self._remote(name)
                data = system.cat_file(path, start=start, end=start + length)
                # A web server that knows nothing of ranges sends the whole file.
                return data[start : start + length] if len(data) > length else data
            with open(self.path(name), "rb") as file:
                file.seek(start)
                return file.read(length)

    def open(self, name: str) -> IO[bytes]:
        with self.reading(name):
            if self.local:
                return open(self.path(name), "rb")
            system, path = self._remote(name)
            return system.open(path, "rb")

    def create(self, name: str) -> IO[bytes]:
        if self.local:
            os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
            return open(self.path(name), "wb")
        system, path = self._remote(name)
        return system.open(path, "wb")

    def free_bytes(self) -> int | None:
        """Room on the disk that holds this folder or would hold it, where that can be known."""
        if not self.local:
            return None
        path = self.url
        while not os.path.exists(path):
            path = os.path.dirname(path)
        return shutil.disk_usage(path).free

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise AgoraError(f"{self.path(name)} is missing") from None
        except OSError as error:
            raise AgoraError(f"cannot read {self.path(name)}: {error.strerror or error}") from None

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise AgoraError(
                    f"the disk that holds {self} is full. Everything finished so far is kept: "
                    "free some space and run the same command again"
                ) from None
            raise AgoraError(f"cannot write to {self}: {error.strerror or error}") from None

    def _remote(self, name: str) -> tuple[Any, str]:
        import fsspec

        try:
            system, path = fsspec.core.url_to_fs(self.path(name))
        except (ImportError, ValueError) as error:
            raise AgoraError(f"cannot open {self}: {error}") from None
        # A cached listing would miss what another process has written.
        system.invalidate_cache()
        return system, path
