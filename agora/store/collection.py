"""A capture or a dataset, as a sequence of episodes."""

import array
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from agora.base.documents import Json, first_wrong
from agora.base.errors import AgoraError, UnavailableError
from agora.base.exiting import ThreadPool
from agora.store.adapter import Adapter
from agora.store.catalog import SPLITS, Catalog
from agora.store.episode import FRAMES, SCENE, Episode
from agora.store.files.folders import Folder
from agora.store.finished import Finished, listed_ids, read_lists
from agora.store.ids import Ids
from agora.store.manifests import MANIFEST, Part, inside, is_name
from agora.store.schema import EPISODES, SHARDS, lossy_quality
from agora.store.statistics import Totals
from agora.store.tables import STATE_PLACES
from agora.store.validation import SelfDescribedStatistics, StoredSplits

Result = TypeVar("Result")

_OPEN_SHARDS = 256
"""Shards whose manifests are remembered. None holds a file open."""
_PROBED_SHARDS = 8
"""Shards that are looked for before a split counts as absent."""
_READERS = 16
"""Manifests that are fetched at once from an object store."""


class Data(Sequence[Episode]):
    """Episodes by position or by id. Opening reads none of them."""

    ids: Ids

    def __init__(self, root: Folder, header: Json, adapter: Adapter) -> None:
        self.root, self.adapter = root, adapter
        self.kind: str = header["kind"]
        self.rate: float = header["rate"]
        self.settings: Json = header["settings"]
        self.schema: Json = header["schema"]

    def __repr__(self) -> str:
        return f"<{self.kind} of {len(self)} episodes at {self.root}>"

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Episode]:
        return self.episodes(range(len(self)))

    def episodes(self, positions: Iterable[int]) -> Iterator[Episode]:
        """From an object store, several are fetched at once."""
        return (map if self.root.local else _fetched)(self._episode, positions)

    @overload
    def __getitem__(self, key: int | str) -> Episode: ...
    @overload
    def __getitem__(self, key: slice) -> list[Episode]: ...
    def __getitem__(self, key: int | str | slice) -> Episode | list[Episode]:
        if isinstance(key, slice):
            return [self._episode(position) for position in range(len(self))[key]]
        if isinstance(key, str):
            if (position := self.ids.position(key)) is None:
                raise AgoraError(f"{self.root} has no episode {key!r}")
        elif not -len(self) <= (position := operator.index(key)) < len(self):
            raise IndexError(f"{self.root} has {len(self)} episodes, so there is no episode {key}")
        return self._episode(position % len(self))

    def has_stream(self, name: str) -> bool:
        """Stored, or derived from the tables on reading."""
        return name in self.schema["streams"] or name in self.adapter.episode.DERIVED

    def has_table(self, name: str) -> bool:
        return name in self.schema["tables"]

    def need_stream(self, name: str, purpose: str, advice: str = "") -> None:
        if not self.has_stream(name):
            raise AgoraError(
                f"{self.root} is of another game, so it has no {name} stream, which {purpose} "
                f"needs{advice}"
            )

    def need_actions(self, purpose: str) -> None:
        if not self.schema["action_space"]:
            raise AgoraError(
                f"{self.root} has no actions, which {purpose} needs: import its videos with "
                "--actions"
            )

    @property
    def has_frames(self) -> bool:
        return self.has_stream(FRAMES)

    @property
    def lossy(self) -> str | None:
        """The quality of its pictures, if they were stored with loss."""
        return lossy_quality(self.schema)

    @property
    def has_scenes(self) -> bool:
        return self.has_stream(SCENE)

    @property
    def agents(self) -> int:
        """The most that any episode has."""
        return len(self.adapter.episode.AGENTS) or self.statistics["agents"]

    @property
    def state_columns(self) -> dict[str, str]:
        """The type of each column that any episode's states have, less those that place a row."""
        declared = self.schema["tables"]["states"].items()
        columns = {name: kind for name, kind in declared if name not in STATE_PLACES}
        return columns if self.adapter.episode.AGENTS else self.statistics["columns"]

    @property
    def digest(self) -> str:
        """A hash of the decoded content."""
        return self.statistics["digest"]

    @functools.cached_property
    def statistics(self) -> Json:
        """Totals over the episodes, and what the game's adapter counts in them."""
        raise NotImplementedError

    def split(self, name: str | None) -> list[Episode]:
        """The episodes of "train", "val" or "test", or with None all of them."""
        return list(self.episodes(self.positions(name)))

    def split_digest(self, name: str | None) -> str:
        self._check_split(name)
        return self.digest if name is None else self.statistics["splits"][name]["digest"]

    def positions(self, split: str | None) -> Sequence[int]:
        self._check_split(split)
        return range(len(self))

    def lengths(self, split: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The frames in each view of a split's episodes, and their numbers of views."""
        self._check_split(split)
        pairs = np.fromiter(((one.frame_count, one.views) for one in self), ("i4", 2), len(self))
        return pairs[:, 0], pairs[:, 1]

    def lacks_split(self, split: str | None) -> bool:
        """Whether the index lists its episodes, but this copy was made without their shards."""
        return False

    def need_split(self, split: str | None) -> None:
        if self.lacks_split(split):
            raise AgoraError(
                f"the {split} split is absent from this copy of {self.root}, as its shards are "
                f"missing: download {SHARDS}/{split}-* too, or read another split"
            ) from None

    def _check_split(self, split: str | None) -> None:
        if split is not None and self.kind == "capture":
            raise AgoraError(
                f"{self.root} is a capture, which has no splits: "
                "run build-dataset on it, or pass split=None for all of its episodes"
            )
        if split is not None and split not in SPLITS:
            raise AgoraError(f"there is no split {split!r}: choose from {', '.join(SPLITS)}")

    def _wrong_in(self, statistics: Json) -> str | None:
        """The first key whose value cannot be right."""
        if key := first_wrong(statistics, self.adapter.statistics):
            return key
        if self.adapter.statistics is not SelfDescribedStatistics or not statistics["episodes"]:
            return None
        if statistics["actions"].keys() != self.schema["action_space"].keys():
            return "actions"
        return None if statistics["agents"] else "agents"

    def _episode(self, position: int) -> Episode:
        return self.adapter.episode(*self.record(position))

    def record(self, position: int) -> tuple[Part, Json]:
        """An episode's folder, and its record as stored."""
        raise NotImplementedError


class Capture(Data):
    def __init__(self, root: Folder, header: Json, adapter: Adapter) -> None:
        super().__init__(root, header, adapter)
        self.lists = read_lists(root)
        finished = listed_ids(self.lists)
        self._stored = stored_ids(root, finished)
        self.ids = self._stored | finished
        if len(self._stored) == len(self.ids):
            self._stored = self.ids

    @functools.cached_property
    def totals(self) -> Totals:
        """Only the manifests that the longest list has not counted are read."""
        totals, uncounted = Totals(self.adapter), np.ones(len(self), bool)
        if self.lists and (longest := self.lists[-1]).totals and self._unchanged(longest):
            if not totals.restore(longest.totals):
                raise Part(self.root).damaged(longest.name, "it does not hold totals")
            uncounted = ~self.ids.among(longest.ids)
        for episode in self.episodes(np.flatnonzero(uncounted)):
            totals.add(episode.record, episode.part.total_size)
        return totals

    def _unchanged(self, listed: Finished) -> bool:
        """Whether a list's episodes are all there, and on a disk none was written after it."""
        if not self.root.local:
            return not len(listed.ids - self._stored)
        try:
            written, folder = os.stat(self.root.path(listed.name)), self.root.path(EPISODES)
            times = (os.stat(f"{folder}/{name}/{MANIFEST}").st_mtime_ns for name in listed.ids)
            return all(time <= written.st_mtime_ns for time in times)
        except OSError:
            return False

    def record(self, position: int) -> tuple[Part, Json]:
        return captured(self.root, self.ids[position])

    @functools.cached_property
    def statistics(self) -> Json:
        statistics = self.totals.result()
        if key := self._wrong_in(statistics):
            raise AgoraError(f"{self.root} is damaged: its episodes' {key} cannot be right")
        return statistics


class Dataset(Data):
    """It stays as it was when opened, and readable, while a build adds episodes."""

    def __init__(self, root: Folder, header: Json, adapter: Adapter) -> None:
        super().__init__(root, header, adapter)
        if not root.exists(MANIFEST):
            raise AgoraError(
                f"{root} is unfinished, as it has no {MANIFEST}: run build-dataset again"
            )
        while True:
            self.part = Part(root)
            self._manifest = self.part.manifest()
            self.index_name = inside(self._manifest.get("index"), root.path(MANIFEST))
            try:
                self._catalog = Catalog(self.part, self.index_name)
                break
            except AgoraError:
                # A build may have put another index in its place since the manifest was read.
                if Part(root).manifest().get("index") == self.index_name:
                    raise
        self.ids = self._catalog.ids
        self._shards: dict[int, Part] = {}

    def shards(self) -> Iterator[tuple[Part, list[int]]]:
        """Each shard, with the positions of its episodes."""
        numbers = self._catalog.rows["shard"]
        order = np.argsort(numbers, kind="stable")
        for number, positions in itertools.groupby(map(int, order), numbers.item):
            yield self._shard(number), list(positions)

    def positions(self, split: str | None) -> Sequence[int]:
        chosen = np.arange(len(self), dtype=np.intc)[self._in_split(split)]
        return array.array("i", chosen.tobytes())

    def lengths(self, split: str | None) -> tuple[np.ndarray, np.ndarray]:
        rows, chosen = self._catalog.rows, self._in_split(split)
        return rows["ticks"][chosen] // self.settings["stride"] + 1, rows["views"][chosen]

    def lacks_split(self, split: str | None) -> bool:
        if split is None:
            return False
        numbers = np.unique(self._catalog.rows["shard"][self._in_split(split)]).tolist()
        some = numbers[:: 1 + len(numbers) // _PROBED_SHARDS]
        sign = "" if self.root.local else MANIFEST
        return bool(some) and not any(self._shard(n).folder.exists(sign) for n in some)

    def _in_split(self, split: str | None) -> np.ndarray | slice:
        self._check_split(split)
        return slice(None) if split is None else self._catalog.rows["split"] == SPLITS.index(split)

    def _shard(self, number: int) -> Part:
        if (shard := self._shards.get(number)) is None:
            if len(self._shards) >= _OPEN_SHARDS:
                self._shards = {}
            shard = self._shards[number] = Part(self.root / SHARDS / self._catalog.shards[number])
        return shard

    def record(self, position: int) -> tuple[Part, Json]:
        shard = self._shard(int(self._catalog.rows["shard"][position]))
        try:
            return shard, self._catalog.record(shard, position)
        except AgoraError as error:
            if not isinstance(error, UnavailableError):
                self.need_split(SPLITS[self._catalog.rows["split"][position]])
            raise

    @functools.cached_property
    def statistics(self) -> Json:
        statistics: Json = self._manifest.get("statistics", {})
        if key := self._wrong_in(statistics) or first_wrong(statistics, StoredSplits):
            raise self.part.damaged(MANIFEST, f"its statistics are wrong: see their {key}")
        return statistics


def captured(root: Folder, name: str) -> tuple[Part, Json]:
    """The folder and the record of a capture's episode."""
    part = Part(root / EPISODES / name)
    record = part.manifest().get("episode")
    if not isinstance(record, dict):
        raise part.damaged(MANIFEST, "it does not describe an episode")
    if is_name(record.get("id")) and record["id"] != name:
        raise part.damaged(MANIFEST, f"it belongs to episode {record['id']}")
    return part, record


def stored_ids(root: Folder, finished: Ids) -> Ids:
    if not root.listable:
        return finished
    folder = root / EPISODES
    found = Ids.of(filter(is_name, folder.scan()))
    if root.local:
        return found
    # Only on an object store is a folder with no manifest a draft, and not damage.
    unlisted = found - finished
    whole = _fetched(lambda name: folder.exists(f"{name}/{MANIFEST}"), unlisted)
    return found - Ids.of(name for name, there in zip(unlisted, whole, strict=True) if not there)


def _fetched(fetch: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """Like `map`, but waiting for several answers at once."""
    remaining = iter(items)
    with ThreadPool(_READERS) as pool:
        while some := list(itertools.islice(remaining, 4 * _READERS)):
            yield from pool.map(fetch, some)
