"""Structured records, the form in which kernels share data."""

from typing import Any, TypeAlias

import numpy as np

Record: TypeAlias = Any
"""One `np.record`. Its fields are attributes, which a type checker cannot see."""
Records: TypeAlias = Any
"""An `np.recarray`."""


def record_type(**fields: Any) -> np.dtype:
    """A record's dtype. A field is a dtype, or a pair of dtype and shape."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def zeros(dtype: np.dtype, *shape: int) -> Records:
    return np.zeros(shape, dtype).view(np.recarray)


def blank(dtype: np.dtype) -> Record:
    return zeros(dtype, 1)[0]


def copy(record: Record) -> Record:
    """An independent copy, padding included, so that equal records have equal bytes."""
    return np.frombuffer(bytearray(record.tobytes()), record.dtype)[0]


def stack(records: list[Record]) -> Records:
    data = bytearray().join(record.tobytes() for record in records)
    return np.frombuffer(data, records[0].dtype).view(np.recarray)


def table(dtype: np.dtype, size: int, rows: dict[Any, tuple[Any, ...]]) -> Records:
    """A lookup table for kernels. Keys that have no row read as zeros."""
    result = zeros(dtype, size)
    for key, row in rows.items():
        result[key] = row
    return result
