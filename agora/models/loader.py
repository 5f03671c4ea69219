"""How a model reads batches from the dataset that it is handed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.seeds import derive
from agora.dataset.windows import ACTED, ClipReader, Window, Windows
from agora.store.collection import Data
from agora.tokenize.tokens import FIELDS, TOKENS, TOKENS_VERSION

SCENE_LAYOUT = {"version": TOKENS_VERSION, "shape": [TOKENS, FIELDS]}
VALIDATION_SEED = 2**31
OPENINGS, OPENING_BYTES = 64, 1 << 21
"""The most first frames that a run keeps. Past the first eight, they must fit in those bytes."""
MOST_CHOICES = 256
"""A column with more values is treated as continuous."""
MOST_UNDECLARED = 32
"""So is a column of whole numbers with a wider range, if the game did not call it discrete."""


class MixturePart(NamedTuple):
    """One of the datasets that a model learns from."""

    data: Data
    weight: float = 1
    hide_actions: bool = False


class Loader(ABC):
    """A model's batches. Making one refuses data that the model cannot learn from."""

    reads_tokens = False
    """Whether the model reads the dungeon's tokens, whose layout its run then records."""
    needs_actions = True
    prefetches = False
    """Whether it reads ahead by itself. If not, `batch` is called on several threads."""

    def __init__(self, data: Data, config: Any, seed: int) -> None:
        if self.reads_tokens:
            check_tokens(data)
        self.data, self.config, self.seed = data, config, seed
        self.splits = {name: positions_of(data, name) for name in ("train", "val")}

    @staticmethod
    def fit_config(config: Any, data: Data) -> Any:
        """A preset's config, with whatever the dataset decides, such as the size of a frame."""
        return config

    def facts(self) -> Json:
        """For the command's result."""
        return {}

    def fitted_weights(self) -> dict[str, Any]:
        """Tensors of the learner's `state_dict` that the data decides, such as a dictionary."""
        return {}

    def remarks(self) -> list[str]:
        """For the user, before training: how well the data suits the model."""
        return []

    @abstractmethod
    def batch(self, number: int) -> Any:
        """Decided by the seed and number alone, so that a run resumes exactly."""

    @abstractmethod
    def validation(self) -> Iterable[Any]:
        """Held-out batches, the same on every call."""

    def picture(self, learner: Any) -> np.ndarray | None:
        """For the log, uint8 (H, W, 3): the model beside the truth, on held-out data."""
        return None

    def openings(self) -> np.ndarray | None:
        """Moments to start play from. A renderer that reads actions has uint8 (N, V, H, W, 3)."""
        if self.reads_tokens or not self.data.has_frames:
            return None
        count = min(max(OPENING_BYTES // (3 * math.prod(frame_size(self.data))), 8), OPENINGS)
        episodes = [self.data[position] for position in self.splits["train"][:count]]
        # In play, view v is agent v's. A second camera on the first agent has no place there.
        views = range(min(e.views if e.slots == tuple(range(e.views)) else 1 for e in episodes))
        return np.stack([[episode.frames(view, 0, 1)[0] for view in views] for episode in episodes])


class WindowLoader(Loader):
    """Each epoch visits every window of `length` steps once, in a new order."""

    length: int
    validation_clips = 64

    def __init__(self, data: Data, config: Any, seed: int) -> None:
        super().__init__(data, config, seed)
        self.reader = ClipReader(data)
        self.absent = 0 if data.has_stream("scene") else np.nan
        """The action of an empty slot, as a game of this kind gives it in play."""
        self.windows = {split: Windows(data, split, self.length) for split in self.splits}

    @abstractmethod
    def collate(self, windows: list[Window]) -> Any:
        """A batch, read with `self.reader`."""

    def batch(self, number: int) -> Any:
        return self.collate(self.draw("train", number, self.seed))

    def validation(self) -> Iterable[Any]:
        clips = min(self.validation_clips, len(self.windows["val"]))
        for number in range(math.ceil(clips / self.config.batch)):
            yield self.collate(self.draw("val", number, 0))

    def draw(self, split: str, number: int, seed: int) -> list[Window]:
        """The windows of one batch."""
        windows = self.windows[split]
        return [windows[index] for index in self.indices(len(windows), number, seed)]

    def indices(self, count: int, number: int, seed: int) -> list[int]:
        """Those of one batch, among `count` that are shuffled anew for each epoch."""
        size = self.config.batch
        places = (divmod(n, count) for n in range(number * size, (number + 1) * size))
        return [shuffled(index, count, (seed, epoch)) for epoch, index in places]

    def stream(self, window: Window, key: str, start: int, stop: int) -> np.ndarray:
        """Rows of the window's view, counted from its first frame. They may reach before it."""
        episode, view, first = window
        return self.reader.read(episode, [view], first + start, stop - start, [key])[key][:, 0]

    def actions(self, window: Window, length: int, absent: float = np.nan) -> np.ndarray:
        """float32 (length, [stride,] agents, columns), with `absent` for whoever does not act."""
        clip = self.reader.read(window.episode, (), window.start, length, ("actions", ACTED))
        return np.where(clip[ACTED][..., None], clip["actions"], absent).astype(np.float32)


class PooledLoader(Loader):
    """Samples in bounded memory: `steps_per_pool` batches come from a few stretches of play.

    The next pool is read on a thread while this one is trained on.
    """

    prefetches = True
    steps_per_pool: int
    validation_steps: int

    def __init__(self, data: Data, config: Any, seed: int) -> None:
        super().__init__(data, config, seed)
        self._reader = ThreadPoolExecutor(1, "agora-pool")
        self._pools: dict[int, Future[list[Any]]] = {}
        self._held_out: list[Any] = []

    @abstractmethod
    def pool(self, positions: Sequence[int], steps: int, random: np.random.Generator) -> list[Any]:
        """Batches for some steps, from among these episodes."""

    def batch(self, number: int) -> Any:
        pool, place = divmod(number, self.steps_per_pool)
        if pool + 1 not in self._pools or pool not in self._pools:
            self._pools = {n: self._pools.get(n) or self._read(n) for n in (pool, pool + 1)}
        return self._pools[pool].result()[place]

    def _read(self, number: int) -> Future[list[Any]]:
        random = np.random.default_rng([self.seed, number])
        return self._reader.submit(self.pool, self.splits["train"], self.steps_per_pool, random)

    def validation(self) -> list[Any]:
        if not self._held_out:
            random = np.random.default_rng(VALIDATION_SEED)
            self._held_out = self.pool(self.splits["val"], self.validation_steps, random)
        return self._held_out


def shuffled(index: int, count: int, key: tuple[int, int]) -> int:
    """A permutation of range(count) with no table: a Feistel network, repeated until in range."""
    half = math.ceil(count.bit_length() / 2)
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(4):
            left, right = right, left ^ derive(*key, turn, right) & mask
        if (index := left << half | right) < count:
            return index


def positions_of(data: Data, split: str) -> Sequence[int]:
    if data.kind != "dataset":
        raise AgoraError(f"{data.root} is a capture, which has no splits: run build-dataset on it")
    positions = data.positions(split)
    if not positions:
        raise AgoraError(
            f"the {split} split of {data.root} is empty: capture more episodes, "
            "or build the dataset with other --val and --test shares"
        )
    return positions


def check_tokens(data: Data) -> None:
    advice = ". Other games are learned by the presets dynamics, cells and flow-tiny"
    data.need_stream("scene", "this model", advice)
    found = {name: data.schema.get("tokens", {}).get(name) for name in SCENE_LAYOUT}
    if found != SCENE_LAYOUT:
        raise AgoraError(
            f"{data.root} has token layout {found}, and this agora makes {SCENE_LAYOUT}: "
            "build the dataset again"
        )


def frame_size(data: Data) -> tuple[int, int]:
    size = data[positions_of(data, "train")[0]].size
    if size is None:
        hint = ", or with --draw" if data.has_stream("scene") else ""
        raise AgoraError(
            f"{data.root} has no frames to learn from: build it from a capture with frames{hint}"
        )
    return size


def fit_actions(data: Data) -> Json:
    """The fields of an `ActionCoding`."""
    return {"agents": data.agents, "stride": data.settings["stride"], **action_coding(data)}


def action_coding(data: Data) -> Json:
    """`choices`, `centres` and `spreads`, with an entry for each column."""
    columns = []
    for name, count in data.schema["action_space"].items():
        if count and count <= MOST_CHOICES:
            columns.append((count, 0.0, 1.0))
            continue
        seen = data.statistics["actions"][name]
        if seen["whole"] and seen["max"] - seen["min"] < MOST_UNDECLARED:
            columns.append((int(seen["max"] - seen["min"]) + 1, seen["min"], 1.0))
        else:
            columns.append((0, seen["mean"], seen["std"] or 1.0))
    names = "choices", "centres", "spreads"
    return {name: tuple(column[place] for column in columns) for place, name in enumerate(names)}
