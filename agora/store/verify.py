"""Checking every file of a capture or a dataset, and naming the episodes that are damaged.

Nothing is taken on trust from the root's files, so damage to one of them hides no other.
"""

import contextlib
import errno
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from agora.base.documents import Json
from agora.base.errors import AgoraError, UnavailableError, unless_damaged
from agora.base.progress import SILENT, Progress
from agora.store.adapter import Adapter
from agora.store.catalog import RECORDS, SPLITS, shard_episodes
from agora.store.collection import Dataset, captured, stored_ids
from agora.store.episode import Episode
from agora.store.files.folders import Folder, Location
from agora.store.finished import FINISHED, list_names, newest_list, read_list
from agora.store.ids import Ids
from agora.store.manifests import MANIFEST, Part, is_name
from agora.store.schema import EPISODES, HEADER, SHARDS, LaterFormatError, read_header
from agora.store.streams import open_stream

Replay = Callable[[Episode], "str | None"]
"""Raises AgoraError at a difference, and returns what it had to skip, if anything."""
_Only = Collection[str] | None
"""The names of the episodes or shards to check, or None for all."""

_NAMED = 3
"""Episodes that one problem names. `Report.damaged` has them all."""
_DAMAGE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)


@dataclass
class Report:
    kind: str = "capture"
    episodes: int = 0
    problems: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """Ids of episodes."""
    files: list[str] = field(default_factory=list)
    """The files and folders that are damaged or missing, by their names from the root."""
    unreadable: list[str] = field(default_factory=list)
    """Those that the system would not read, and so may be intact."""
    absent_splits: dict[str, int] = field(default_factory=dict)
    """The splits of which no shard is there, each with its count of episodes."""
    replayed: int = 0
    """Episodes compared in full."""
    skipped: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    """Ids of episodes, and names of the root's files."""
    set_aside: list[str] = field(default_factory=list)
    """Ids of the episodes that a repair has taken out."""

    @contextlib.contextmanager
    def checking(self, file: str, ids: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except (UnavailableError, LaterFormatError):
            raise
        except AgoraError as error:
            self.add(error, file, ids)

    def add(self, problem: AgoraError | str, file: str, ids: Sequence[str] = ()) -> None:
        more = f" and {len(ids) - _NAMED:,} more" * (len(ids) > _NAMED)
        subject = f"episode{'s' * (len(ids) > 1)} {', '.join(ids[:_NAMED])}{more}: " if ids else ""
        self.problems.append(f"{subject}{problem}")
        self.damaged += ids
        self.files.append(file)
        cause = getattr(problem, "__context__", None)
        if isinstance(cause, OSError) and cause.errno and cause.errno not in _DAMAGE:
            self.unreadable.append(file)


@dataclass(frozen=True)
class Verifier:
    adapter_for: Callable[[Json], Adapter]
    """For a header or a record, since the header itself may be what is damaged."""
    replay: Replay | None = None

    def verify(self, path: Location, progress: Progress = SILENT, only: _Only = None) -> Report:
        root, report, header = Folder.at(path).uncached(), Report(), None
        with report.checking(HEADER):
            header = read_header(root)
        if header:
            report.kind = header["kind"]
        elif root.exists(SHARDS) or _has_index(root):
            report.kind = "dataset"
        elif not any(root.exists(name) for name in (HEADER, EPISODES, FINISHED)):
            raise AgoraError(report.problems[0])
        if report.kind == "capture":
            self._capture(root, report, progress, only)
        else:
            self._dataset(root, header, report, progress, only)
        report.damaged = list(dict.fromkeys(report.damaged))
        report.files = list(dict.fromkeys(report.files))
        return report

    def check_episode(self, root: Folder, name: str, report: Report) -> None:
        """Of a capture."""
        with report.checking(f"{EPISODES}/{name}/{MANIFEST}", [name]):
            part, record = captured(root, name)
            episode = self.adapter_for(record).episode(part, record)
            self._files(part, f"{EPISODES}/{name}", [episode], [name], report)

    def _capture(self, root: Folder, report: Report, progress: Progress, only: _Only) -> None:
        names, listed = list_names(root) if root.listable else [], Ids.of([])
        if names or root.exists(FINISHED):
            with report.checking(FINISHED):
                names = list(dict.fromkeys([*names, newest_list(root)]))
        else:
            progress.note(f"{root} has no {FINISHED}, so its capture may not have finished.")
        for name in names:
            with report.checking(name):
                listed |= read_list(root, name).ids
        ids = stored_ids(root, listed) | listed
        report.episodes = len(ids)
        progress.begin("Verifying", len(ids if only is None else only), "episodes")
        for name in ids if only is None else only:
            self.check_episode(root, name, report)
            progress.advance()

    def _dataset(
        self, root: Folder, header: Json | None, report: Report, progress: Progress, only: _Only
    ) -> None:
        folder, data = root / SHARDS, self._dataset_root(root, header, report)
        # Only on an object store is a folder with no manifest a draft, and not damage.
        others = set(folder.names() if root.local else folder.holding(MANIFEST))
        if data:
            report.episodes, absent = len(data), _absent_splits(data, report)
            progress.begin("Verifying", len(data), "episodes")
            for shard, positions in data.shards():
                others.discard(shard.name)
                if shard.name not in absent and (only is None or shard.name in only):
                    if episodes := self._shard(shard, [data.ids[n] for n in positions], report):
                        with report.checking(data.index_name):
                            _check_indexed(data, positions, episodes)
                progress.advance(len(positions))
        # A build that was stopped leaves shards that the index lacks, and the next one keeps them.
        names = filter(is_name, sorted(others if only is None else others.intersection(only)))
        intact = sum(len(self._shard(Part(folder / name), [], report)) for name in names)
        if not data:
            report.episodes = intact + len(set(report.damaged))

    def _dataset_root(self, root: Folder, header: Json | None, report: Report) -> Dataset | None:
        part, data = Part(root), None
        with report.checking(MANIFEST):
            if not root.exists(MANIFEST):
                raise AgoraError(f"{root.path(MANIFEST)} is missing, or its build has not finished")
            for name in part.files:
                with report.checking(name):
                    part.check(name)
            if not any(".parquet" in name for name in report.files):
                stand_in = header or {"kind": "dataset", "rate": 1, "settings": {}, "schema": {}}
                data = Dataset(root, stand_in, self.adapter_for(stand_in))
                if header:
                    _ = data.statistics
        return data

    def _shard(self, shard: Part, ids: list[str], report: Report) -> list[Episode]:
        """Its episodes, if it is intact. `ids` are those that the index expects in it."""
        place, before, episodes = f"{SHARDS}/{shard.name}", len(report.problems), []
        with report.checking(f"{place}/{MANIFEST}", ids):
            shard.manifest()
            with report.checking(f"{place}/{RECORDS}", ids):
                episodes = [episode for episode, _ in shard_episodes(shard, self.adapter_for)]
            self._files(shard, place, episodes, ids or [one.id for one in episodes], report)
        return episodes if len(report.problems) == before else []

    def _files(
        self, part: Part, place: str, episodes: list[Episode], ids: list[str], report: Report
    ) -> None:
        """Check a folder's streams and tables, and if they are intact, replay its episodes."""
        before = len(report.problems)
        with report.checking(f"{place}/{MANIFEST}", ids):
            for episode in episodes:
                for name in episode.TABLES:
                    part.entry(f"{name}.parquet")
                for name in episode.stored_streams:
                    part.entry(f"{name}.zarr/zarr.json")
        for name in (name for name in part.files if name != RECORDS):
            try:
                part.check(name)
            except UnavailableError:
                raise
            except AgoraError as error:
                affected = [episode.id for episode in episodes if not _readable(episode, name)]
                report.add(error, f"{place}/{name}", affected or ids)
        if self.replay and len(report.problems) == before:
            for episode in episodes:
                with report.checking(place, [episode.id]):
                    skipped = self.replay(episode)
                    report.skipped += [f"episode {episode.id}: {skipped}"] if skipped else []
                    report.replayed += not skipped


def _has_index(root: Folder) -> bool:
    """What tells a dataset's manifest from an episode's, or from any other of that name."""
    with unless_damaged():
        return "index" in Part(root).manifest()
    return False


def _absent_splits(data: Dataset, report: Report) -> set[str]:
    """Report each split that has no shard here as one problem, and return their shards' names."""
    absent = set[str]()
    for split in SPLITS:
        shards = {one: len(held) for one, held in data.shards() if one.name.startswith(f"{split}-")}
        sign = "" if data.root.listable else MANIFEST
        if shards and not any(shard.folder.exists(sign) for shard in shards):
            absent.update(shard.name for shard in shards)
            report.absent_splits[split] = sum(shards.values())
            report.files += [f"{SHARDS}/{shard.name}" for shard in shards]
            others = f" and {len(shards) - 1:,} more shards are" if len(shards) > 1 else " is"
            first = next(iter(shards)).folder
            report.problems.append(f"the {split} split is wholly absent: {first}{others} missing")
    return absent


def _check_indexed(data: Dataset, positions: list[int], episodes: list[Episode]) -> None:
    records = {episode.id: episode.record for episode in episodes}
    for position in positions:
        with unless_damaged():
            if data.record(position)[1] == records.pop(data.ids[position], None):
                continue
        raise data.part.damaged(data.index_name, f"it does not lead to {data.ids[position]}")


def _readable(episode: Episode, file_name: str) -> bool:
    """Whether an episode's share of a damaged file still passes its own checksums."""
    name, _, suffix = file_name.partition(".")
    with contextlib.suppress(AgoraError):
        if suffix == "parquet":
            for block in range(len(episode.record["blocks"])):
                episode.read(name, [block])
        elif name in episode.stored_streams:
            for _ in open_stream(episode.part, name).chunks_of(episode.streams[name]):
                pass
        return True
    return False
