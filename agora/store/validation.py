"""What a header, an episode's record and statistics must hold to be believed.

A checksum shows that a file is as it was written, not that agora wrote it. So every size that a
reader would allocate or loop over is bounded here, or checked against the files when they are read.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from agora.base.documents import Count, Json, Number, Text, first_wrong

MOST_TICKS = (1 << 31) - 2
LONGEST_BLOCK = 1 << 16
MOST_AGENTS = 1024
MOST_VIEWS = 64
MOST_STREAMS = 16
MOST_ACTION_COLUMNS = 1024
MOST_ACTION_VALUES = 1 << 31
MOST_ENTITIES = 30_000
"""At one tick. Their slots may come after those of the agents."""
HIGHEST_RATE = 100_000
LARGEST_ROW = 1 << 26
"""Bytes in one view's row: a little more than an 8-bit RGB picture of 6144 x 3456."""

STATE_TYPES = ("null", "bool", "int64", "double", "string")
"""Of the state columns that a game hands over, each wider than the last."""

Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z", max_length=255)]
"""Of something directly inside a folder."""
Counts = dict[Text, Count]
Positive = Annotated[int, Meta(ge=1, le=(1 << 63) - 1)]
_Ticks = Annotated[int, Meta(ge=1, le=MOST_TICKS)]
_Slot = Annotated[int, Meta(ge=0, lt=MOST_AGENTS)]
_Entities = Annotated[int, Meta(ge=0, le=MOST_AGENTS + MOST_ENTITIES)]
_Choices = Annotated[int, Meta(ge=1, le=MOST_ACTION_VALUES)]
_Columns = dict[Text, Literal["null", "bool", "int64", "double", "string"]]
_DTYPES = r"^(bool|float(16|32|64)|u?int(8|16|32|64))\Z"


class StoredLayout(Struct):
    shape: Annotated[list[Positive], Meta(min_length=2, max_length=3)]
    dtype: Annotated[str, Meta(pattern=_DTYPES)]
    lossy: Literal["high", "medium", "low"] | None = None

    def __post_init__(self) -> None:
        if self.lossy and (self.dtype, self.shape[2:]) != ("uint8", [3]):
            raise ValueError("only RGB pictures are lossy")
        if math.prod(self.shape) * np.dtype(self.dtype).itemsize > LARGEST_ROW:
            raise ValueError("a row is too large")


class _StoredPlace(StoredLayout, kw_only=True):
    row: Count
    rows: Positive
    digest: Text


class _StoredTables(Struct):
    actions: dict[Text, Text]
    states: dict[Text, Text]


class _StoredSchema(Struct):
    streams: Annotated[dict[Name, StoredLayout], Meta(max_length=MOST_STREAMS)]
    tables: _StoredTables
    action_space: Annotated[dict[Text, _Choices | None], Meta(max_length=MOST_ACTION_COLUMNS)]
    action_names: dict[Text, list[Text]] = {}
    tokens: Json = {}


class _StoredHeader(Struct):
    kind: Literal["capture", "dataset"]
    format_version: Positive
    rate: Annotated[float, Meta(gt=0, le=HIGHEST_RATE)]
    settings: Json
    schema: _StoredSchema


class StoredRecord(Struct, kw_only=True):
    """What every episode's record holds."""

    id: Name
    ticks: _Ticks
    blocks: Annotated[list[Annotated[int, Meta(ge=1, le=LONGEST_BLOCK)]], Meta(min_length=1)]
    stride: _Ticks
    streams: Annotated[dict[Name, _StoredPlace], Meta(max_length=MOST_STREAMS)]
    first_block: Annotated[int, Meta(ge=0, le=MOST_TICKS)] = 0
    slots: Annotated[list[_Slot], Meta(min_length=1, max_length=MOST_VIEWS)]
    digest: Text
    play_digest: Text
    end: Text
    source: Json
    metadata: Json
    siblings: list[Any]
    split: Text | None = None
    group: Text | None = None
    theme: Text | None = None
    mode: Text | None = None
    seed: Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)] | None = None


class _StoredCounts(Struct):
    actions: dict[Text, tuple[Count, Number, Number, Number, Number, Any]]
    entities: _Entities
    reward: Number

    def __post_init__(self) -> None:
        if any(squares < 0 for _, _, squares, *_ in self.actions.values()):
            raise ValueError("a sum of squares is negative")


class SelfDescribedRecord(StoredRecord, kw_only=True):
    """Of a game that has no adapter of its own, so that the record names its agents and columns."""

    agents: Annotated[list[Text], Meta(min_length=1, max_length=MOST_AGENTS)]
    columns: _Columns
    counts: _StoredCounts


class _StoredTotals(Struct):
    episodes: Count
    ticks: Count
    frames: Count
    digest: Text


class StoredStatistics(_StoredTotals):
    """What the statistics of every game hold."""

    bytes: Count
    themes: Counts
    events: Counts
    endings: Counts


class _StoredRange(Struct):
    min: Number
    max: Number
    mean: Number
    std: Number
    whole: bool


class SelfDescribedStatistics(StoredStatistics):
    agents: Annotated[int, Meta(ge=0, le=MOST_AGENTS)]
    entities: _Entities
    actions: dict[Text, _StoredRange]
    columns: _Columns
    mean_return: Number


class StoredSplits(Struct):
    """What a dataset's statistics add."""

    shards: Count
    splits: Annotated[dict[Literal["train", "val", "test"], _StoredTotals], Meta(min_length=3)]
    empty_splits: list[Text]
    shorter_than_stride: Count


def wrong_in_header(header: Json) -> str | None:
    """The first key whose value cannot be right."""
    if (key := first_wrong(header, _StoredHeader)) or header["kind"] == "capture":
        return key
    return first_wrong(header["settings"].get("stride"), _Ticks) and "settings.stride"
