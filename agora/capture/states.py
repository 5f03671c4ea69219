"""The states table of a recorded game, whose columns are known only when an episode ends."""

import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from agora.base.errors import AgoraError
from agora.store.tables import (
    STATE_PLACES,
    TOO_LARGE_TO_MIX,
    TablesDigest,
    conform,
    values_to_arrow,
)
from agora.store.validation import MOST_ENTITIES, STATE_TYPES

MOST_COLUMNS = 1024

_TYPES = {type(None): "null", bool: "bool", int: "int64", float: "double", str: "string"}
_EXACT = 1 << 53
"""A double holds every whole number up to this."""

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class StateRows:
    """One tick's state, checked and copied."""

    entities: list[str | None]
    named: bool
    columns: Columns
    types: dict[str, str]
    huge: set[str]
    """Columns with a whole number that a double would round."""


class StateLog:
    """Blocks of rows wait in a temporary file, so that a column may appear or widen at any tick."""

    def __init__(self, seats: Sequence[int] = ()) -> None:
        """`seats` has the slots of the first rows of a state that names no entity."""
        self._seats = list(seats)
        self.types: dict[str, str] = {}
        self.slots = 0
        """One more than the highest slot so far."""
        self.cells = 0
        """Values in memory."""
        self._huge: set[str] = set()
        self._places: dict[str | None, int] = {}
        self._block: Columns = {"tick": [], "slot": [], "entity": []}
        self._file, self._blocks = tempfile.SpooledTemporaryFile(1 << 15), 0

    def check(self, state: Any) -> StateRows:
        """A state as rows. This changes nothing, so a refused state leaves the log as it was."""
        columns, count = _columns_of(state)
        if count > MOST_ENTITIES:
            raise AgoraError(f"a state has {count:,} entities; the most is {MOST_ENTITIES:,}")
        names = columns.pop("entity", None)
        entities = [None if name is None else str(name) for name in names or range(count)]
        if len(set(entities)) < count:
            raise AgoraError("each entity of a state needs its own value of 'entity'")
        columns = {f"state.{k}" if k in STATE_PLACES else k: v for k, v in columns.items()}
        if len(columns.keys() | self.types.keys()) > MOST_COLUMNS:
            raise AgoraError(
                f"the states have over {MOST_COLUMNS} columns: store large arrays as a stream"
            )
        huge: set[str] = set()
        types = {name: self._type_of(name, values, huge) for name, values in columns.items()}
        return StateRows(entities, names is not None, columns, types, huge)

    def add(self, tick: int, rows: StateRows, agents: Mapping[str, int]) -> None:
        block, held, count = self._block, len(self._block["tick"]), len(rows.entities)
        if rows.named:
            slots, entities = self._seat(rows.entities, agents), rows.entities
        else:
            seats = self._seats if count >= len(self._seats) else []
            after = max(seats, default=-1) + 1
            slots = [*seats, *range(after, after + count - len(seats))]
            entities = list(map(str, slots))
        new: Columns = {"tick": [tick] * count, "slot": slots, "entity": entities}
        new |= rows.columns
        for name in new.keys() - block.keys():
            block[name] = [None] * held
        for name, values in block.items():
            values += new.get(name) or [None] * count
        self.types |= rows.types
        self._huge |= rows.huge
        self.slots = max(self.slots, max(slots, default=-1) + 1)
        self.cells += count * len(block)

    def end_block(self, digest: TablesDigest) -> None:
        types, arrays = STATE_PLACES | self.types, {}
        for name, values in self._block.items():
            arrays[name] = values_to_arrow(values, types[name])
            digest.add_array(f"states.{name}", arrays[name])
        table = pa.table(arrays)
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table)
        self._block = {"tick": [], "slot": [], "entity": []}
        self._blocks, self.cells = self._blocks + 1, 0

    def blocks(self) -> Iterator[pa.Table]:
        """Every ended block, with all columns at their final types."""
        types = {name: kind for name, kind in STATE_PLACES.items() if name != "episode"}
        self._file.seek(0)
        for _ in range(self._blocks):
            yield conform(pa.ipc.open_stream(self._file).read_all(), types | self.columns())

    def columns(self) -> dict[str, str]:
        """The user's columns. One that never had a value is left out."""
        return {name: kind for name, kind in self.types.items() if kind != "null"}

    def close(self) -> None:
        self._file.close()

    def _type_of(self, name: str, values: list[Any], huge: set[str]) -> str:
        found = {_TYPES[kind] for kind in set(map(type, values))}
        if found == {"double"} and self.types.get(name) == "double":
            return "double"
        if "int64" in found:
            whole = [value for value in values if type(value) is int]
            if not -(1 << 63) <= min(whole) <= max(whole) < 1 << 63:
                raise AgoraError(f"state column {name!r} has a number beyond 64 bits: pass text")
            if max(max(whole), -min(whole)) > _EXACT:
                huge.add(name)
        found = (found | {self.types.get(name, "null")}) - {"null"}
        if "string" in found:
            if len(found) > 1:
                raise AgoraError(f"state column {name!r} mixes text and numbers: keep to one")
            try:
                "".join(filter(None, values)).encode()
            except UnicodeEncodeError:
                raise AgoraError(f"state column {name!r} has text that is not Unicode") from None
        if "double" in found and (name in huge or name in self._huge):
            raise AgoraError(TOO_LARGE_TO_MIX.format(name))
        return max(found, key=STATE_TYPES.index, default="null")

    def _seat(self, entities: list[str | None], agents: Mapping[str, int]) -> list[int]:
        """An agent has its own slot. Another entity keeps a later one while it is there."""
        first = len(agents) if len(agents) > 1 or not agents.keys().isdisjoint(entities) else 0
        places: dict[str | None, int] = {None: -1}
        for name in entities:
            if name is not None and name in agents:
                places[name] = agents[name]
            elif self._places.get(name, -1) >= first:
                places[name] = self._places[name]
        taken = set(places.values())
        free = (slot for slot in itertools.count(first) if slot not in taken)
        self._places = places | {name: next(free) for name in entities if name not in places}
        return [self._places[name] for name in entities]


def _columns_of(state: Any) -> tuple[Columns, int]:
    """Plain Python values by column, and the number of rows."""
    if state is None:
        return {}, 0
    if isinstance(state, np.ndarray) and state.dtype.names:
        state = {name: state[name] for name in state.dtype.names}
    if isinstance(state, Mapping):
        if not all(isinstance(value, Mapping) for value in state.values()):
            return _by_column(state)
        state = [{"entity": str(name), **values} for name, values in state.items()]
    if not isinstance(state, list | tuple) or not all(isinstance(row, Mapping) for row in state):
        state = [{"state": state}]
    return _by_row(state), len(state)


def _by_row(rows: Sequence[Mapping[Any, Any]]) -> Columns:
    flat = [flatten(row) for row in rows[: MOST_ENTITIES + 1]]
    names = list(itertools.islice(dict.fromkeys(itertools.chain(*flat)), MOST_COLUMNS + 2))
    return {name: [row.get(name) for row in flat] for name in names}


def _by_column(state: Mapping[Any, Any]) -> tuple[Columns, int]:
    """A sequence has a value for each entity, and anything else is repeated for all of them."""
    lengths = {name: len(value) for name, value in state.items() if _is_sequence(value)}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise AgoraError(
            f"a state's columns need a value for each entity, but {listed}. "
            "If they are one entity's vectors, put the dict in a list"
        )
    count = max(lengths.values(), default=1)
    shared = flatten({name: value for name, value in state.items() if name not in lengths})
    if count > MOST_ENTITIES:
        return {}, count
    if not count and shared:
        # With no entity to carry them, such values as a score get a row in slot -1.
        return {name: [value] for name, value in (shared | {"entity": None}).items()}, 1
    columns = {name: [value] * count for name, value in shared.items()}
    for name in lengths:
        values = state[name]
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.char in "?ilfd":
            columns[str(name)] = values.tolist()
        else:
            columns |= _by_row([{name: value} for value in values])
    return columns, count


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def flatten(value: Any, name: str = "", into: dict[str, Any] | None = None) -> dict[str, Any]:
    """Nested dicts, sequences and arrays as plain values, under names joined with dots."""
    into = {} if into is None else into
    if len(into) > MOST_COLUMNS or len(name) > 256:
        raise AgoraError(
            f"{name[:40]!r} makes over {MOST_COLUMNS} columns, or too long a name: "
            "store large arrays as a stream"
        )
    if type(value) in _TYPES:
        if name in into:
            raise AgoraError(f"two values would both be stored as {name!r}: rename one")
        into[name] = value
    elif isinstance(value, Mapping) or _is_sequence(value):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            flatten(item, f"{name}.{key}" if name else str(key), into)
    else:
        flatten(_plain(value, name), name, into)
    return into


def _plain(value: Any, name: str) -> Any:
    """A NumPy or PyTorch scalar, or a member of an IntEnum or the like, as a built-in value."""
    if hasattr(value, "item") and type(item := value.item()) in _TYPES:
        return item
    for kind, convert in ((int, int), (float, float), (str, str.__str__)):
        if isinstance(value, kind):
            return convert(value)
    raise AgoraError(
        f"{name!r} is a {type(value).__name__}: pass numbers, bools or text, or lists of them"
    )
