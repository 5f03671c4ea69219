"""Checking every file of a capture or a dataset, and naming the episodes that are damaged."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from agora.errors import AgoraError
from agora.store.collection import FINISHED, SHARDS, Dataset, open_data
from agora.store.episode import Episode
from agora.store.folders import Folder, Location
from agora.store.parts import Part
from agora.store.progress import SILENT, Progress
from agora.store.schema import HEADER
from agora.store.streams import CHUNK_ROWS, open_stream
from agora.store.writer import EPISODES

Replay = Callable[[Episode], "str | None"]
"""Raises AgoraError at a difference, and returns what it had to skip, if anything."""


@dataclass
class Report:
    episodes: int = 0
    problems: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """Ids of episodes."""
    replayed: int = 0
    """Episodes compared in full."""
    skipped: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def checking(self, *ids: str) -> Iterator[None]:
        try:
            yield
        except AgoraError as error:
            self.add(str(error), *ids)

    def add(self, problem: str, *ids: str) -> None:
        subject = f"episode{'s' * (len(ids) > 1)} {', '.join(ids)}: " if ids else ""
        self.problems.append(subject + problem)
        self.damaged += ids


def verify(path: Location, replay: Replay | None = None, progress: Progress = SILENT) -> Report:
    root, report = Folder.at(path), Report()
    try:
        data = open_data(root)
    except AgoraError as error:
        if not any(root.exists(name) for name in (HEADER, EPISODES, SHARDS)):
            raise
        return Report(problems=[str(error)])
    report.episodes = len(data)
    groups: dict[int | str, list[int]] = {}
    if isinstance(data, Dataset):
        for name in data.part.files:
            with report.checking():
                data.part.check(name)
        for position, shard in enumerate(data.index_table["shard"].to_pylist()):
            groups.setdefault(shard, []).append(position)
    else:
        groups = {position: [position] for position in range(len(data))}
        if not root.exists(FINISHED):
            progress.note(f"{root} has no {FINISHED}, so its capture may not have finished.")

    progress.begin("Verifying", len(data), "episodes")
    for positions in groups.values():
        intact = []
        with report.checking(*(data.ids[position] for position in positions)):
            episodes = [data[position] for position in positions]
            intact = episodes if _check_part(episodes[0].part, episodes, report) else []
        for episode in intact if replay else ():
            with report.checking(episode.id):
                skipped = replay(episode) if replay else None
                report.skipped += [f"episode {episode.id}: {skipped}"] if skipped else []
                report.replayed += not skipped
            progress.advance()
        if not (replay and intact):
            progress.advance(len(positions))
    report.damaged = list(dict.fromkeys(report.damaged))
    return report


def _check_part(part: Part, episodes: list[Episode], report: Report) -> bool:
    before = len(report.problems)
    for name in part.files:
        try:
            part.check(name)
        except AgoraError as error:
            affected = [episode for episode in episodes if not _readable(episode, name)]
            report.add(str(error), *(episode.id for episode in affected or episodes))
    return len(report.problems) == before


def _readable(episode: Episode, file_name: str) -> bool:
    """Whether an episode's share of a damaged file still passes its own checksums."""
    name, _, suffix = file_name.partition(".")
    try:
        if suffix == "parquet":
            episode.table(name)
        elif name in episode.streams:
            stream, place = open_stream(episode.part, name), episode.streams[name]
            for row in range(place["row"], place["row"] + place["rows"], CHUNK_ROWS):
                for view in range(stream.views):
                    stream.chunk(row // CHUNK_ROWS, view)
    except AgoraError:
        return False
    return True
