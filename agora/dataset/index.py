"""The root of a dataset: its index, statistics and card, and last of all its manifest."""

import contextlib
import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from agora.dataset.card import CARD, SAMPLES, card_files
from agora.dataset.config import DatasetConfig
from agora.errors import AgoraError
from agora.store.collection import INDEX, SHARDS, SPLITS, STATISTICS, combined_digest
from agora.store.coverage import RecordedStatistics, Statistics
from agora.store.drafts import put_file
from agora.store.episode import Episode
from agora.store.folders import Folder
from agora.store.manifests import MANIFEST, Json, digest_of, seal
from agora.store.parts import Part
from agora.store.progress import Progress
from agora.store.schema import read_header

_INDEX = pa.schema(
    {
        **dict.fromkeys(("id", "split", "shard", "theme", "mode", "group"), pa.string()),
        **dict.fromkeys(("seed", "ticks", "views"), pa.int64()),
        "overlapping": pa.bool_(),
        **dict.fromkeys(("end", "digest", "record"), pa.string()),
    }
)


def shard_records(root: Folder) -> Iterator[tuple[Part, Json]]:
    """Every episode's record in the finished shards."""
    for name in (root / SHARDS).names():
        shard = Part(root / SHARDS / name)
        if shard.folder.exists(MANIFEST):
            for record in shard.manifest()["episodes"]:
                yield shard, record


def write_index(
    root: Folder, config: DatasetConfig, order: dict[str, int], progress: Progress
) -> None:
    """Episodes from earlier builds come first, then those in `order`."""
    rows, sizes = [], {}
    header = read_header(root)
    counter = Statistics if "tokens" in header["schema"] else RecordedStatistics
    totals = {name: counter() for name in (None, *SPLITS)}
    for shard, record in shard_records(root):
        name = shard.folder.url.rpartition("/")[2]
        if name not in sizes:
            sizes[name] = shard.total_size
        totals[None].add(record)
        totals[record["split"]].add(record)
        rows.append(_row(name, record))
    rows.sort(key=lambda row: (order.get(row["id"], -1), row["id"]))

    splits = {}
    for split in SPLITS:
        digest = combined_digest(row["digest"] for row in rows if row["split"] == split)
        splits[split] = totals[split].result() | {"digest": digest}
    statistics = totals[None].result() | {
        "bytes": sum(sizes.values()),
        "digest": digest_of({name: split["digest"] for name, split in splits.items()}),
        "shards": len(sizes),
        "splits": splits,
        "empty_splits": [
            name
            for name, share in config.shares().items()
            if share and not splits[name]["episodes"]
        ],
    }
    index = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(rows, _INDEX), index, compression="zstd", write_page_checksum=True
    )
    files = {
        INDEX: index.getvalue().to_pybytes(),
        STATISTICS: json.dumps(statistics, indent=1).encode(),
    }
    files |= card_files(statistics, header, config.settings(), _samples(root, rows))
    _keep_edited_card(root, files[CARD], progress)
    for name, data in files.items():
        put_file(root, name, data)
    entries = {
        name: {"bytes": len(data), "xxh3": xxhash.xxh3_64_hexdigest(data)}
        for name, data in files.items()
    }
    put_file(root, MANIFEST, seal({"files": entries}))


def _samples(root: Folder, rows: list[Json]) -> list[Episode]:
    """Episodes for the contact sheet, spread evenly over the themes."""
    ordered, count = sorted(rows, key=lambda row: row["theme"] or ""), min(SAMPLES, len(rows))
    chosen = [ordered[number * len(rows) // count] for number in range(count)]
    return [
        Episode(Part(root / SHARDS / row["shard"]), json.loads(row["record"])) for row in chosen
    ]


def _keep_edited_card(root: Folder, new: bytes, progress: Progress) -> None:
    if not root.exists(CARD):
        return
    old = root.read(CARD, 0, root.size(CARD))
    with contextlib.suppress(AgoraError):
        if old == Part(root).read(CARD):
            return
    if old != new:
        name = f"README-{xxhash.xxh32_hexdigest(old)}.md"
        put_file(root, name, old)
        progress.note(f"{CARD} had been edited, so that version is kept as {name}.")


def _row(shard: str, record: Json) -> Json:
    # The counts are most of a record's size, and the statistics hold their sums.
    short = {key: value for key, value in record.items() if key != "counts"}
    return {name: record.get(name) for name in _INDEX.names} | {
        "shard": shard,
        "views": len(record["slots"]),
        "overlapping": bool(record["metadata"].get("overlapping")),
        "record": json.dumps(short, separators=(",", ":")),
    }
