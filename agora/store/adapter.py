"""What a game may add to the episode model, and the defaults for one that adds nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agora.base.documents import Json, digest_of
from agora.store.episode import CONTROLS, Episode
from agora.store.streams import Layout
from agora.store.tables import ACTION_RESULTS, STATE_PLACES, Tables, conform
from agora.store.validation import SelfDescribedStatistics, StoredStatistics

BuiltBlock = tuple[Tables, Iterable[tuple[str, int, np.ndarray]]]
"""A block's tables, and the rows that follow from them, each after its stream's name and view."""
CONTROL_AXES = ("single", "slot", "field")

_LARGEST_CONTROLS = 8192
"""Bytes in a row. Beyond it, a table with rows for only those who act is the better form."""
_BY_NAME = ("endings", "games", "game_names", "actions", "columns")
_UNNAMED = (None, "import", "the user's own loop")
"""Sources that do not say which game they recorded."""


class Columns(NamedTuple):
    """Those of a dataset."""

    actions: list[str]
    states: dict[str, str]
    """With their types."""


class Adapter:
    """For a game of which agora knows only what was recorded. Others have subclasses."""

    episode: ClassVar[type[Episode]] = Episode
    statistics: ClassVar[type[StoredStatistics]] = SelfDescribedStatistics
    nullable: ClassVar[bool] = True
    """Whether its tables may have missing values."""
    game, play, group = "another game", "recorded play", "group of episodes"
    """For messages and the card. A `group` is what stays within one split."""
    coverage: ClassVar[Mapping[str, str]] = {}
    """The statistics that count what happens, each with its unit."""
    merges: ClassVar[Mapping[str, Callable[[Any, Any], Any]]] = {}
    """How two values of a total of its own become one, where that is no sum."""
    drawn: Layout | None = None
    """Of the frames that can be drawn from its states."""

    def content_digest(self, record: Json) -> str:
        """Of an episode's play and pictures. It ignores names, places and derived streams."""
        pictures = self._picture_digests(record["streams"])
        return digest_of([record["play_digest"], record["slots"], record["stride"], pictures])

    def _picture_digests(self, streams: Json) -> Any:
        return {name: place["digest"] for name, place in streams.items()}

    def no_counts(self) -> Json:
        """What `counts` adds up to over no episodes."""
        return {"agents": 0, "entities": 0, **{name: {} for name in _BY_NAME}, "reward": 0.0}

    def counts(self, record: Json) -> Json:
        """An episode's share of the statistics, which `Totals` merges with the others'."""
        world = record["source"].get("world")
        game = record["source"].get("game", world)
        return {
            **{name: record["counts"][name] for name in ("entities", "actions", "reward")},
            "agents": len(record["agents"]),
            "endings": {record["end"]: 1},
            "games": {} if world in _UNNAMED else {str(world): 1},
            "game_names": {} if game in _UNNAMED else {str(game): 1},
            "columns": record["columns"],
        }

    def report(self, totals: Json) -> Json:
        """The merged counts, as `info` shows them."""
        actions = {}
        for name, (count, mean, squares, low, high, whole) in totals["actions"].items():
            deviation = (squares / max(count, 1)) ** 0.5
            actions[name] = {"min": low, "max": high, "mean": mean, "std": deviation}
            actions[name]["whole"] = bool(whole)
        kept = {key: totals[key] for key in ("agents", "entities", *_BY_NAME)}
        mean_return = totals["reward"] / max(totals["episodes"], 1)
        return kept | {"themes": {}, "events": {}, "actions": actions, "mean_return": mean_return}

    def gaps(self, statistics: Json) -> list[str]:
        """Warnings of what the episodes never show."""
        fixed = [name for name, one in statistics["actions"].items() if one["min"] == one["max"]]
        return [f"these actions never change: {', '.join(fixed)}"] if fixed else []

    def dataset_header(self, schema: Json, draw: bool, on_read: bool) -> tuple[Json, Json]:
        """What a dataset adds to its settings, and its schema, given a capture's."""
        return {}, schema

    def derived_layouts(self, first: Episode, has_frames: bool) -> dict[str, Layout]:
        """The streams that a shard adds to those of its episodes, given the first of them."""
        fields = len(first.action_columns) + len(first.CONTROL_RESULTS) + 1
        layout = Layout((len(first.agents), fields), "float64", CONTROL_AXES)
        useful = layout.row_bytes <= _LARGEST_CONTROLS and CONTROLS not in first.streams
        return {CONTROLS: layout} if useful else {}

    def copies_record(self, rows: Mapping[str, int]) -> Json:
        """What a record says of those of the derived streams that only repeat its tables."""
        return {"controls_row": rows.get(CONTROLS)}

    def derived_bytes(self, ticks: int, frames: int, on_read: bool) -> int:
        """Roughly, for the estimate of a dataset's size."""
        return 0

    def built_record(self, record: Json, columns: Columns, draw: bool) -> Json:
        """An episode's record as a dataset with these columns holds it."""
        actions = {name: record["counts"]["actions"][name] for name in columns.actions}
        return record | {
            "columns": columns.states,
            "counts": record["counts"] | {"actions": actions},
        }

    def blocks(
        self, episode: Episode, record: Json, derived: Mapping[str, Layout]
    ) -> Iterator[BuiltBlock]:
        """An episode's blocks as a dataset holds them, given its `built_record`."""
        types, tick = STATE_PLACES | record["columns"], 0
        del types["episode"]
        names = [*record["counts"]["actions"], *ACTION_RESULTS]
        for number, ticks in enumerate(episode.record["blocks"]):
            tables, rows = episode.block(number), []
            tables["states"] = conform(tables["states"], types)
            with episode.decoding():
                tables["actions"] = tables["actions"].select(["tick", "slot", *names])
            if CONTROLS in derived:
                with episode.decoding():
                    controls = episode.by_slot(tables["actions"], names, tick, tick + ticks)
                spare = derived[CONTROLS].shape[0] - len(episode.agents)
                rows = [(CONTROLS, 0, np.pad(controls, ((0, 0), (0, spare), (0, 0))))]
            yield tables, rows
            tick += ticks
