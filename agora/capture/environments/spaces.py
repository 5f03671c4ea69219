"""Gymnasium spaces as stored data: action columns, and frames, streams and state columns."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.capture.environments.pictures import (
    as_bytes,
    is_colour,
    is_picture,
    is_viewable,
    likely_channels,
    planes_of,
    to_rgb,
)
from agora.capture.naming import MOST_INFO_NUMBERS, MOST_STATE_NUMBERS, column_names, leaf_name
from agora.store.episode import FRAMES
from agora.store.games import TAKEN_NAMES
from agora.store.validation import MOST_ACTION_COLUMNS

_UNBOUNDED = 1e18
"""Environments write the largest number of a type where they mean that there is no bound."""
NUMERIC = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)
_USUAL_NAMES = ("screen", "pixels", "image", "rgb", "frame", "pov", "observation", "obs")
_RESERVED = ("episode", "tick", "slot", "entity")
_KEYS_OF_CLIPS = (FRAMES, *TAKEN_NAMES)
_BOOK_KEEPING = {
    *("episode", "final_obs", "final_observation", "final_info", "terminal_observation"),
    *("action_mask", "seeds", "frame_number", "env_id"),
}
"""Infos that hold wall-clock times, or tell of other episodes than this one."""


class Leaf(NamedTuple):
    """A space with no spaces inside it, and the keys that lead to it."""

    path: tuple[Any, ...]
    space: Any

    def name(self, root: str) -> str:
        return leaf_name(self.path, root)

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield Leaf(path, space)


class ActionCodec:
    """One action space's actions as rows of numbers. Discrete ones count from 0."""

    def __init__(self, space: Any) -> None:
        self.space, self._leaves = space, list(leaves(space))
        for leaf in self._leaves:
            if not isinstance(leaf.space, NUMERIC):
                raise AgoraError(
                    f"actions of the space {type(leaf.space).__name__} are not a fixed count of "
                    "numbers: use Discrete, MultiDiscrete, MultiBinary or Box, in Dicts or Tuples"
                )
        self._sizes = [int(np.prod(leaf.space.shape)) for leaf in self._leaves]
        if not 1 <= sum(self._sizes) <= MOST_ACTION_COLUMNS:
            raise AgoraError(
                f"an action must have from 1 to {MOST_ACTION_COLUMNS:,} numbers, "
                f"not {sum(self._sizes):,}"
            )
        ranges = np.concatenate([_ranges(leaf.space) for leaf in self._leaves], axis=1)
        self._start, self._low, self._high, counts, whole = ranges
        self._whole = whole > 0
        names = [
            name
            for leaf in self._leaves
            for name in column_names(leaf.name("action"), leaf.space.shape)
        ]
        self.columns = {name: int(count) or None for name, count in zip(names, counts, strict=True)}
        if len(self.columns) < len(names):
            raise AgoraError(f"two parts of the action space {space} have the same name")

    def encode(self, action: Any) -> np.ndarray:
        """A copy, so that an environment may change the action that it is given."""
        try:
            parts = [
                np.asarray(leaf.pick(action), np.float64).reshape(size)
                for leaf, size in zip(self._leaves, self._sizes, strict=True)
            ]
        except (KeyError, IndexError, TypeError, ValueError):
            raise AgoraError(f"the action {action!r:.80} does not fit {self.space}") from None
        return np.concatenate(parts) - self._start

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        rounded = np.where(self._whole, np.rint(rows), rows)
        return np.minimum(np.maximum(rounded, self._low), self._high)

    def decode(self, row: np.ndarray) -> Any:
        """The action of the space that is nearest to these numbers."""
        row = self.nearest(row) + self._start
        return assemble(self.space, (row[part] for part in self._parts))

    @functools.cached_property
    def _parts(self) -> list[slice]:
        ends = list(itertools.accumulate(self._sizes))
        return list(map(slice, [0, *ends], ends))

    def ranges(self) -> list[list[float]]:
        """Each column's bounds, or -1 and 1 where it lacks one."""
        bounds = np.stack([self._low, self._high], axis=1)
        return np.where((np.abs(bounds) < _UNBOUNDED).all(1)[:, None], bounds, (-1, 1)).tolist()

    def sample(self, random: np.random.Generator) -> np.ndarray:
        """Uniform between bounds, and a standard normal distribution where one is missing."""
        uniform, normal = random.random(len(self._low)), random.standard_normal(len(self._low))
        least, span, bounded, edge, side = self._sampling
        even = least + uniform * span
        even = np.where(self._whole, np.floor(even), even)
        if bounded is None:
            return even
        return np.where(bounded, even, np.where(side, edge + side * abs(normal), normal))

    @functools.cached_property
    def _sampling(self) -> tuple[Any, ...]:
        """The third is None if every column has both bounds."""
        above, below = self._low > -_UNBOUNDED, self._high < _UNBOUNDED
        least, most = np.where(above, self._low, 0), np.where(below, self._high, 0)
        bounded = None if (above & below).all() else above & below
        return least, most - least + self._whole, bounded, least + most, 1 * above - below


def _ranges(space: Any) -> np.ndarray:
    """For each number: what is taken off it, its bounds after that, its count or 0, if whole."""
    rows: tuple[Any, ...]
    if isinstance(space, spaces.Box):
        rows = (0, space.low, space.high, 0, space.dtype.kind != "f")
    elif isinstance(space, spaces.MultiBinary):
        rows = (0, 0, 1, 2, True)
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        rows = (space.start, 0, count - 1, count, True)
    return np.array([np.broadcast_to(row, space.shape).ravel() for row in rows], np.float64)


def assemble(space: Any, parts: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, parts) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, parts) for part in space.spaces)
    values = next(parts).astype(space.dtype).reshape(space.shape)
    return int(values) if isinstance(space, spaces.Discrete) else values


def merged_columns(codecs: Sequence[ActionCodec]) -> dict[str, int | None]:
    """Columns that hold the actions of all these spaces."""
    columns: dict[str, int | None] = {}
    for codec in codecs:
        for name, count in codec.columns.items():
            other = columns.get(name, count)
            columns[name] = max(count, other) if count and other else None
    return columns


def describe_space(space: Any) -> Json:
    """As JSON. A bound is one number if all are equal, and infinity is "inf" or "-inf"."""
    kind: Json = {"type": type(space).__name__}
    if isinstance(space, spaces.Dict):
        parts: Mapping[Any, Any] = space.spaces
        return kind | {"subspaces": {str(key): describe_space(parts[key]) for key in parts}}
    if isinstance(space, spaces.Tuple):
        return kind | {"subspaces": [describe_space(part) for part in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return kind | {"n": np.asarray(space.n).tolist()}
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box):
        return kind
    kind["dtype"] = np.dtype(space.dtype).name
    if isinstance(space, spaces.Discrete):
        return kind | {"start": int(space.start), "n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        return kind | {"start": space.start.tolist(), "nvec": space.nvec.tolist()}
    return kind | {"shape": list(space.shape), "low": _bound(space.low), "high": _bound(space.high)}


def parse_space(described: Json) -> Any:
    """The numeric space that `describe_space` described."""
    match described:
        case {"type": "Dict", "subspaces": parts}:
            return spaces.Dict([(key, parse_space(part)) for key, part in parts.items()])
        case {"type": "Tuple", "subspaces": parts}:
            return spaces.Tuple(map(parse_space, parts))
        case {"type": "MultiBinary", "n": count}:
            return spaces.MultiBinary(count)
        case {"type": "Discrete", "n": count, "start": start}:
            return spaces.Discrete(count, start=start)
        case {"type": "MultiDiscrete", "nvec": counts, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(counts, dtype, start=start)
        case {"type": "Box", "shape": shape, "low": low, "high": high, "dtype": dtype}:
            low, high = (
                np.broadcast_to(np.array(x, object).astype(dtype), shape) for x in (low, high)
            )
            return spaces.Box(low, high, dtype=dtype)
    raise AgoraError(f"a space of the type {described.get('type')} is not made of numbers")


def _bound(values: np.ndarray) -> Any:
    if values.size and (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    plain = values.astype(object)
    plain[values == np.inf], plain[values == -np.inf] = "inf", "-inf"
    return plain.tolist()


class ObservationCodec:
    """What is stored of the observations of one space.

    `source` names the part that becomes the frames: None is the likeliest, "render" is none.
    `channels` gives those of one picture, from the shape of that part.
    """

    def __init__(
        self,
        space: Any,
        source: str | None,
        lenient: bool = False,
        channels: Callable[[tuple[int, ...]], int] = likely_channels,
    ) -> None:
        numeric = [leaf for leaf in leaves(space) if isinstance(leaf.space, NUMERIC)]
        pictures = [leaf for leaf in numeric if is_picture(leaf.space, leaf.name(""), lenient)]
        self.frames = None if source == "render" else _choose(pictures, source, lenient)
        self._channels = channels(self.frames.space.shape) if self.frames else 0
        self.frame_shape = self.frames and to_rgb(_blank(self.frames.space), self._channels).shape
        self.streams: dict[str, Leaf] = {}
        self.states: list[tuple[Leaf, list[str]]] = []
        room = MOST_STATE_NUMBERS
        for leaf in numeric:
            name, size = leaf.name("observation"), int(np.prod(leaf.space.shape))
            if leaf is self.frames and _survives(leaf.space, self._channels):
                continue
            if any(leaf is one for one in pictures) or size > room:
                name = re.sub("[^a-z0-9]", "_", name.lower())[:48]
                while name in (*self.streams, *_KEYS_OF_CLIPS) or not name[:1].isalpha():
                    name = f"observation_{name}"
                self.streams[name] = leaf
            else:
                room -= size
                name = f"observation.{name}" if name in _RESERVED or name[:5] == "info." else name
                self.states.append((leaf, column_names(name, leaf.space.shape)))

    def stream_shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {
            name: (_stream_shape(leaf.space.shape), np.dtype(leaf.space.dtype).name)
            for name, leaf in self.streams.items()
        }

    def pictures(self, observation: Any) -> dict[str, np.ndarray]:
        """These may share memory with the observation."""
        found = {
            name: _read(leaf, observation).reshape(_stream_shape(leaf.space.shape))
            for name, leaf in self.streams.items()
        }
        if self.frames:
            picture = as_bytes(_read(self.frames, observation), self.frames.space)
            found[FRAMES] = to_rgb(picture, self._channels)
        return found

    def state(self, observation: Any) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for leaf, names in self.states:
            columns.update(zip(names, _read(leaf, observation).ravel().tolist(), strict=True))
        return columns


def info_columns(info: Any, prefix: str = "info") -> Iterator[tuple[str, Any]]:
    """The numbers, flags and short arrays of an info: as floats, since a 0 may become 0.5."""
    for key, value in info.items() if isinstance(info, Mapping) else ():
        name = f"{prefix}.{key}"
        if key in _BOOK_KEEPING:
            continue
        if isinstance(value, Mapping):
            yield from info_columns(value, name)
        elif isinstance(value, int | float | np.integer | np.floating | np.bool_):
            yield name, float(value)
        elif isinstance(value, list | tuple | np.ndarray):
            if isinstance(value, np.ndarray) or all(np.isscalar(item) for item in value):
                array = np.asarray(value)
                if array.dtype.kind in "biuf" and array.size <= MOST_INFO_NUMBERS:
                    numbers = array.astype(float).ravel().tolist()
                    yield from zip(column_names(name, array.shape), numbers, strict=True)


def _survives(space: Any, channels: int) -> bool:
    """Whether `to_rgb` loses nothing."""
    single = len(space.shape) < 4 or space.shape[0] == 1
    return space.dtype == np.uint8 and single and planes_of(space.shape) == channels < 4


def _choose(pictures: list[Leaf], source: str | None, lenient: bool) -> Leaf | None:
    named = {leaf.name("observation"): leaf for leaf in pictures}
    if source is not None:
        if source not in named:
            raise AgoraError(
                f"the observations hold no picture called {source!r}: "
                f"choose from {', '.join([*named, 'render'])}"
            )
        return named[source]

    def rank(name: str) -> tuple[bool, bool, int]:
        space = named[name].space
        usual = name.rpartition(".")[2].lower() in _USUAL_NAMES
        return usual, is_colour(space), int(np.prod(space.shape))

    viewable = [name for name in named if is_viewable(named[name].space, lenient)]
    return named[max(viewable, key=rank)] if viewable else None


def _stream_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Streams have two or three axes, and only the last may be very long."""
    if len(shape) < 2:
        return (1, 1, math.prod(shape))
    return shape if len(shape) < 4 else (math.prod(shape[:-2]), *shape[-2:])


def _blank(space: Any) -> np.ndarray:
    return np.zeros(space.shape, space.dtype)


def _read(leaf: Leaf, observation: Any) -> np.ndarray:
    try:
        array = np.asarray(leaf.pick(observation), leaf.space.dtype)
        if array.shape == leaf.space.shape:
            return array
        found = f"has the shape {array.shape}"
    except (KeyError, IndexError, TypeError, ValueError):
        found = "is missing or is not numbers"
    raise AgoraError(f"{leaf.name('observation')!r} {found}, but its space is {leaf.space}")
