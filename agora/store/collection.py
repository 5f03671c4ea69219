"""Opening a capture or a dataset."""

import functools
import json
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import pyarrow as pa
import pyarrow.parquet as pq

from agora.errors import AgoraError
from agora.store.coverage import RecordedStatistics, Statistics
from agora.store.drafts import put_file
from agora.store.episode import Episode
from agora.store.folders import Folder, Location
from agora.store.manifests import MANIFEST, Json, digest_of, inside, seal, unseal
from agora.store.parts import Part
from agora.store.schema import read_header
from agora.store.states import STATE_PLACES
from agora.store.writer import EPISODES

FINISHED = "finished.json"
INDEX = "index.parquet"
STATISTICS = "statistics.json"
SHARDS = "shards"
SPLITS = ("train", "val", "test")


def open_data(path: Location) -> "Data":
    """A capture or a dataset, from a path or a URL: a sequence of episodes."""
    root = Folder.at(path)
    header = read_header(root)
    return (Capture if header["kind"] == "capture" else Dataset)(root, header)


def combined_digest(digests: Iterable[str]) -> str:
    return digest_of(sorted(digests))


class Data(Sequence[Episode]):
    """Episodes by position or by id. Opening reads none of them."""

    ids: list[str]

    def __init__(self, root: Folder, header: Json) -> None:
        self.root = root
        self.kind: str = header["kind"]
        self.rate: float = header["rate"]
        self.settings: Json = header["settings"]
        self.schema: Json = header["schema"]

    def __repr__(self) -> str:
        return f"<{self.kind} of {len(self)} episodes at {self.root}>"

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Episode]:
        return map(self._episode, range(len(self)))

    @overload
    def __getitem__(self, key: int | str) -> Episode: ...
    @overload
    def __getitem__(self, key: slice) -> list[Episode]: ...
    def __getitem__(self, key: int | str | slice) -> Episode | list[Episode]:
        if isinstance(key, slice):
            return [self._episode(position) for position in range(len(self))[key]]
        if isinstance(key, str):
            if key not in self._positions:
                raise AgoraError(f"{self.root} has no episode {key!r}")
            return self._episode(self._positions[key])
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"{self.root} has {len(self)} episodes, so there is no episode {key}")
        return self._episode(operator.index(key) % len(self))

    @property
    def has_frames(self) -> bool:
        return "frames" in self.schema["streams"]

    @property
    def has_scenes(self) -> bool:
        """Whether this is agora's own game, with scene tokens, maps and states to continue from."""
        return "tokens" in self.schema

    def need_scenes(self, purpose: str, advice: str = "") -> None:
        if not self.has_scenes:
            raise AgoraError(
                f"{self.root} is of another game, so it has no scene tokens, maps or engine "
                f"states, which {purpose} needs{advice}"
            )

    @property
    def state_columns(self) -> dict[str, str]:
        """The type of each column that any episode's states have, less those that place a row."""
        if not self.has_scenes:
            return self.statistics["columns"]
        columns = self.schema["tables"]["states"]
        return {name: kind for name, kind in columns.items() if name not in STATE_PLACES}

    @property
    def digest(self) -> str:
        """A hash of the decoded content."""
        return self.statistics["digest"]

    @functools.cached_property
    def statistics(self) -> Json:
        """Totals, and counts of themes, modes, classes, monsters, events, animations and poses."""
        return self._statistics()

    def split(self, name: str | None) -> list[Episode]:
        """The episodes of "train", "val" or "test", or with None all of them."""
        return [self._episode(position) for position in self.positions(name)]

    def split_digest(self, name: str | None) -> str:
        return combined_digest(self._episode(position).digest for position in self.positions(name))

    def positions(self, split: str | None) -> list[int]:
        if split is not None:
            raise AgoraError(
                f"{self.root} is a capture, which has no splits: "
                "run build-dataset on it, or pass split=None for all of its episodes"
            )
        return list(range(len(self)))

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}

    def _episode(self, position: int) -> Episode:
        raise NotImplementedError

    def _statistics(self) -> Json:
        raise NotImplementedError


class Capture(Data):
    def __init__(self, root: Folder, header: Json) -> None:
        super().__init__(root, header)
        folder = root / EPISODES
        # Only on an object store is a folder with no manifest a draft, and not damage.
        names = folder.names() if root.local else folder.holding(MANIFEST)
        found = {name for name in names if not name.startswith(".")}
        self.ids = sorted(found.union(finished_ids(root)), key=lambda name: (len(name), name))

    def _episode(self, position: int) -> Episode:
        part = Part(self.root / EPISODES / self.ids[position])
        episode = Episode(part, part.manifest().get("episode", {}))
        if episode.id != self.ids[position]:
            raise part.damaged(MANIFEST, f"it belongs to episode {episode.id}")
        return episode

    def _statistics(self) -> Json:
        statistics = Statistics() if self.has_scenes else RecordedStatistics()
        digests, size = [], 0
        for episode in self:
            statistics.add(episode.record)
            digests.append(episode.digest)
            size += episode.part.total_size
        return {**statistics.result(), "bytes": size, "digest": combined_digest(digests)}


class Dataset(Data):
    def __init__(self, root: Folder, header: Json) -> None:
        super().__init__(root, header)
        if not root.exists(MANIFEST):
            raise AgoraError(
                f"{root} is unfinished, as it has no {MANIFEST}: run build-dataset again"
            )
        self.part = Part(root)
        with pq.ParquetFile(pa.BufferReader(self.part.read(INDEX))) as file:
            self.index_table: pa.Table = file.read(use_threads=False)
        self.ids = self.index_table["id"].to_pylist()
        self.shards = {
            name: Part(root / SHARDS / inside(name, root.path(INDEX)))
            for name in dict.fromkeys(self.index_table["shard"].to_pylist())
        }

    def positions(self, split: str | None) -> list[int]:
        if split is not None and split not in SPLITS:
            raise AgoraError(f"there is no split {split!r}: choose from {', '.join(SPLITS)}")
        splits = self.index_table["split"].to_pylist()
        return [position for position, name in enumerate(splits) if split in (None, name)]

    def split_digest(self, name: str | None) -> str:
        digests = self.index_table["digest"].to_pylist()
        return combined_digest(digests[position] for position in self.positions(name))

    def _episode(self, position: int) -> Episode:
        shard, record = (self.index_table[name][position].as_py() for name in ("shard", "record"))
        return Episode(self.shards[shard], json.loads(record))

    def _statistics(self) -> Json:
        return json.loads(self.part.read(STATISTICS))


def mark_finished(root: Folder) -> Data:
    """List a capture's episodes in FINISHED, and return it opened."""
    data = open_data(root)
    put_file(root, FINISHED, seal({EPISODES: data.ids}))
    return data


def finished_ids(root: Folder) -> list[str]:
    """The episodes that a capture had when a command last finished, so that a loss is noticed."""
    if not root.exists(FINISHED):
        return []
    return [inside(name, root.path(FINISHED)) for name in unseal(root, FINISHED).get(EPISODES, [])]
