"""Which episodes a run was trained on, so that it resumes on the same and is scored on others."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.dataset.config import split_key
from agora.dataset.planning import key_of
from agora.runtime.runs import TRAINED_ON, TRAINING, WEIGHTS, load_arrays, read_notes, save_arrays
from agora.runtime.training.checkpoints import RunDirectory
from agora.store.collection import Data, Dataset
from agora.store.episode import Episode
from agora.store.files.folders import Folder
from agora.store.ids import batches_of

_COLUMNS = ["id", "split", "digest", "group", "seed"]


def record_episodes(run: RunDirectory, datasets: Sequence[Data], source: Folder | None) -> None:
    """Refuse the same episodes in another order. `source` is a run that this one started from."""
    order, keys = xxhash.xxh3_64(), []
    for row in itertools.chain.from_iterable(map(_train_rows, datasets)):
        order.update(row["digest"].encode())
        keys += _keys(row)
    if run.home.exists(TRAINED_ON) and (run.home.exists(TRAINING) or run.home.exists(WEIGHTS)):
        if read_notes(run.home / TRAINED_ON).get("order") != order.hexdigest():
            raise AgoraError(
                f"{' or '.join(str(x.root) for x in datasets)} holds the episodes that {run.home} "
                "was trained on, but in another order, so its batches would differ: resume on the "
                "first build, or start a new run with --init-from"
            )
        return
    earlier = trained_on(source) if source else None
    known = np.union1d(
        np.array(keys, np.uint64), np.zeros(0, np.uint64) if earlier is None else earlier
    )
    save_arrays(run.local / TRAINED_ON, {"keys": known}, {"order": order.hexdigest()})


def trained_on(run: Folder) -> np.ndarray | None:
    """Sorted hashes, or None for a run that does not say."""
    return load_arrays(run / TRAINED_ON)[0]["keys"] if run.exists(TRAINED_ON) else None


def is_among(episode: Episode, keys: np.ndarray) -> bool:
    """Whether it, or another episode of its map, group or video, has one of these hashes."""
    own = np.array(_keys(episode.record), np.uint64)
    return bool(len(keys)) and bool(
        (keys.take(np.searchsorted(keys, own), mode="clip") == own).any()
    )


def _keys(record: Json) -> list[int]:
    known = {name: record[name] for name in _COLUMNS if record.get(name) is not None}
    family = split_key(known | {"source": {"world": "import"}})
    return [key_of(str(name)) for name in (record["id"], record["digest"], family)]


def _train_rows(data: Data) -> Iterator[Json]:
    assert isinstance(data, Dataset)
    index = pq.ParquetFile(pa.py_buffer(data.part.read(data.index_name)))
    for batch in batches_of(index, _COLUMNS):
        yield from (row for row in batch.to_pylist() if row["split"] == "train")
