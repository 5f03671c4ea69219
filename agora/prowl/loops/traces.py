"""Stretches of real play, small enough to keep by the hundred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agora.prowl.loops.protocols import Steps


def as_bytes(rows: np.ndarray) -> np.ndarray:
    """uint8 (N, size). NumPy copies records field by field, which is many times slower."""
    plain = np.ascontiguousarray(rows)
    return plain.reshape(len(plain), int(np.prod(plain.shape[1:]))).view(np.uint8)


def like(example: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The inverse of `as_bytes`, for rows like the example's."""
    return np.ascontiguousarray(data).view(example.dtype).reshape(len(data), *example.shape[1:])


def take(rows: np.ndarray, which: np.ndarray | Sequence[int]) -> np.ndarray:
    return like(rows, as_bytes(rows)[np.asarray(which)])


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    return like(parts[0], np.concatenate([as_bytes(part) for part in parts]))


def join_steps(parts: Sequence[Steps]) -> Steps:
    return Steps(*map(join, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Trace:
    """T ticks. Of the states after the first, only the bytes that ever change are kept."""

    start: np.ndarray
    """One row."""
    changing: np.ndarray
    changes: np.ndarray
    """uint8 (T + 1, len(changing))"""
    actions: np.ndarray
    outcomes: np.ndarray

    @staticmethod
    def of(states: np.ndarray, actions: np.ndarray, outcomes: np.ndarray) -> "Trace":
        data = as_bytes(states)
        changing = np.flatnonzero((data != data[0]).any(axis=0)).astype(np.int32)
        return Trace(take(states, [0]), changing, data.take(changing, axis=1), actions, outcomes)

    @property
    def ticks(self) -> int:
        return len(self.actions)

    def states(self, ticks: np.ndarray | None = None) -> np.ndarray:
        changes = self.changes if ticks is None else self.changes[ticks]
        data = np.repeat(as_bytes(self.start), len(changes), axis=0)
        data[:, self.changing] = changes
        return like(self.start, data)

    def steps(self, ticks: np.ndarray | None = None) -> Steps:
        ticks = np.arange(self.ticks) if ticks is None else ticks
        actions, outcomes = take(self.actions, ticks), take(self.outcomes, ticks)
        return Steps(self.states(ticks), actions, outcomes, self.states(ticks + 1))


@dataclass(frozen=True, eq=False)
class Lesson:
    """A trace to fine-tune on, and how often to draw each of its ticks."""

    trace: Trace
    weights: np.ndarray
