"""The one writer of episodes: into a capture's folder for one, or a dataset's shard for many."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from agora.base.documents import Json
from agora.base.exiting import ThreadPool
from agora.store.adapter import Adapter
from agora.store.files.drafts import Draft
from agora.store.files.folders import Folder
from agora.store.streams import Layout, StreamWriter
from agora.store.tables import Tables, TablesWriter


class EpisodeWriter(contextlib.ExitStack):
    """Takes blocks of columns and rows of streams, and keeps none of them in memory.

    For each episode call `begin`, then `add_tables` and `streams[name].append` as the data comes,
    then `end`. The folder `place` appears at `publish`; closed before that, it leaves no trace.
    With `threads`, those compress the streams, so that a game can go on meanwhile.
    """

    def __init__(
        self,
        root: Folder,
        place: str,
        adapter: Adapter,
        layouts: Mapping[str, Layout],
        slots: Sequence[int],
        threads: int = 0,
    ) -> None:
        super().__init__()
        self._adapter, self._slots = adapter, [int(slot) for slot in slots]
        self.blocks = 0
        """Written so far, over all episodes."""
        with contextlib.ExitStack() as stack, root.writing():
            self.draft = stack.enter_context(Draft(root, place))
            pool = stack.enter_context(ThreadPool(threads)) if threads else None
            self._tables = TablesWriter(self.draft, adapter.nullable)
            self.streams = {}
            for name, layout in layouts.items():
                views = 1 if layout.axes[0] == "single" else len(slots)
                self.streams[name] = StreamWriter(self.draft, name, layout, views, pool)
            self.push(stack.pop_all())

    def begin(self, name: str, record: Json) -> None:
        """`record` has whatever is known of the episode beforehand."""
        usual = {"slots": self._slots, "stride": 1, "siblings": [], "metadata": {}}
        self.record: Json = usual | record | {"id": name, "blocks": []}

    def add_tables(self, tables: Tables, ticks: int = 0) -> None:
        """The next block of some tables. One call for each block gives its `ticks`."""
        self._tables.add(self.record["id"], tables)
        if ticks:
            self.record["blocks"].append(ticks)
            self.blocks += 1

    def end(
        self, unlisted: Sequence[str] = (), unstored: Json | None = None, **fields: Any
    ) -> Json:
        """The episode's whole record. It names the `unstored` streams, and no `unlisted` one."""
        record = self.record | fields | {"ticks": sum(self.record["blocks"])}
        record["streams"] = {
            name: stream.end_episode()
            for name, stream in self.streams.items()
            if name not in unlisted
        } | (unstored or {})
        return record | {"digest": self._adapter.content_digest(record)}

    def publish(self, contents: Json) -> None:
        self._tables.close()
        for stream in self.streams.values():
            stream.close()
        self.draft.publish(contents)
