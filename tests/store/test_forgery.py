"""Files whose checksums are right, and whose contents are not."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import agora
from agora.store import capacity
from agora.store.streams import crc
from agora.store.summary import summarize
from tests.store.harm import forge, read_everything, rewrite, verify

FRAMES = "frames.zarr/c.0.0.0.0.0"


@pytest.fixture
def folder(other_capture_path, tmp_path):
    """The only episode of a capture."""
    source = min(other_capture_path.glob("episodes/*"))
    folder = shutil.copytree(source, tmp_path / "capture/episodes" / source.name)
    shutil.copy(other_capture_path / "agora.json", tmp_path / "capture")
    return folder


@pytest.fixture
def dataset(other_dataset_path, tmp_path):
    return shutil.copytree(other_dataset_path, tmp_path / "dataset")


def use(path):
    data = agora.open(path)
    summarize(data), data[0].frames(), data[0].action_array(), data[0].states
    return agora.Clips(data, None, 2, ["frames", "actions", "x"], "all")[0]


def refused(folder, cause):
    with pytest.raises(agora.AgoraError, match=cause):
        use(folder.parent.parent)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda it: it["files"].update({"../agora.json": it["files"][FRAMES]}), "not inside"),
        (lambda it: it["files"].update({"/agora.json": it["files"][FRAMES]}), "not inside"),
        (lambda it: it["files"]["states.parquet"].update(tail_start="x"), "does not list files"),
        (lambda it: it.update(files=[]), "does not list files"),
        (lambda it: it.pop("episode"), "does not describe an episode"),
        (lambda it: it["episode"].update(id="../x"), "see its id"),
        (lambda it: it["episode"].update(ticks=10**12), "see its ticks"),
        (lambda it: it["episode"].update(ticks=10**12, blocks=[10**12]), "see its (ticks|blocks)"),
        (lambda it: it["episode"].update(blocks=[10**4, 24 - 10**4]), "see its blocks"),
        (lambda it: it["episode"].update(blocks=[1] * 24), "has no block 1"),
        (lambda it: it["episode"].update(slots=[0] * 10**5), "see its slots"),
        (lambda it: it["episode"].update(slots=[0, 1, 0]), "does not fit frames"),
        (lambda it: it["episode"].update(end="\ud800"), "see its end"),
        (lambda it: it["episode"]["counts"].update(entities=10**12), "see its counts"),
        (lambda it: it["episode"]["counts"].update(actions={}), "actions cannot be right"),
        (lambda it: it["episode"]["streams"]["frames"].update(rows=10**12), "see its streams"),
        (lambda it: it["episode"]["streams"]["frames"].update(row=10**12), "does not fit frames"),
        (lambda it: it["episode"]["streams"]["frames"].update(shape=[4096] * 2), "does not fit"),
    ],
)
def test_a_manifest(folder, change, cause):
    rewrite(folder / "manifest.json", change)
    refused(folder, cause)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("agora.json", lambda it: it.update(rate=0), "rate"),
        ("agora.json", lambda it: it["settings"].update(stride=0), "stride"),
        ("agora.json", lambda it: it["schema"].update(action_space={}), "their actions"),
        ("agora.json", lambda it: it["schema"].update(action_space={"a": 2}), "actions"),
        ("manifest.json", lambda it: it.update(index="../index.parquet"), "not inside"),
        ("manifest.json", lambda it: it["statistics"].update(entities=10**12), "entities"),
        ("manifest.json", lambda it: it["statistics"].update(agents=0), "agents"),
    ],
)
def test_the_root_of_a_dataset(dataset, name, change, cause):
    rewrite(dataset / name, change)
    with pytest.raises(agora.AgoraError, match=cause):
        use(dataset)


def test_an_index_that_repeats_one_long_id(dataset):
    index = next(dataset.glob("index-*"))
    rows = np.zeros(4096, "i4")
    table = pq.read_table(index).take(rows)
    table = table.set_column(0, "id", pa.DictionaryArray.from_arrays(rows, ["x" * 1_000_000]))
    forge(dataset, index.name, parquet(table, dictionary_pagesize_limit=1 << 30))
    with pytest.raises(agora.AgoraError, match="an id takes 1000000 bytes"):
        agora.open(dataset)


def test_an_index_that_leads_astray_does_not_condemn_the_shards(dataset):
    index = next(dataset.glob("index-*"))
    table = pq.read_table(index)
    starts = pa.array([1 << 31] * len(table))
    table = table.set_column(table.column_names.index("record_start"), "record_start", starts)
    forge(dataset, index.name, parquet(table))
    report = verify(dataset)
    assert report.files == [index.name] and not report.damaged


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [10**15, 2, 24, 32, 3]}, "cannot hold"),
        ({"shape": [25, 2, 4096, 4096, 3]}, "cannot hold"),
        ({"shape": [25, 2, 10**6, 10**6, 3]}, "does not describe a stream"),
        ({"shape": [25.5, 2, 24, 32, 3]}, "does not describe a stream"),
        ({"data_type": "O"}, "does not describe a stream"),
        ({"attributes": {"palette": [[0] * 3] * 256}}, "does not describe a stream"),
    ],
)
def test_an_array_s_description(folder, change, cause):
    name = "frames.zarr/zarr.json"
    forge(folder, name, json.dumps(json.loads((folder / name).read_text()) | change).encode())
    refused(folder, cause)


@pytest.mark.parametrize(
    ("place", "cause"), [((1 << 63, 9), "missing"), ((0, 1 << 40), "too long")]
)
def test_an_index_of_chunks(folder, place, cause):
    index = np.array([place] * 4, "<u8").tobytes()
    forge(folder, FRAMES, (folder / FRAMES).read_bytes()[: -len(index) - 4] + index + crc(index))
    refused(folder, cause)


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, store_schema=False, **options)
    return sink.getvalue().to_pybytes()


def test_a_small_table_that_unpacks_to_gigabytes(folder):
    text = pa.DictionaryArray.from_arrays(np.zeros(20_000, "i4"), ["x" * 200_000])
    forge(folder, "states.parquet", parquet(pa.table({"entity": text})))
    refused(folder, "text would unpack")
    # In the footer, each count of 1,048,576 rows or values becomes one of 133 million.
    zeros = parquet(pa.table({"tick": np.zeros(1 << 20, "i1")}))
    forge(folder, "states.parquet", zeros.replace(b"\x16\x80\x80\x80\x01", b"\x16\x80\x80\x80\x7f"))
    refused(folder, "block 0 would unpack")


def test_more_than_memory_is_not_read_at_once(folder, monkeypatch):
    monkeypatch.setattr(capacity, "MEMORY", 20_000)
    refused(folder, "25 frames would take")
    assert len(agora.open(folder.parent.parent)[0].frames(0, 0, 4)) == 4


@pytest.mark.parametrize("name", ["../../agora.json", "manifest.json", "states.parquet", FRAMES])
def test_a_pipe_is_not_waited_for(folder, name):
    if name not in ("../../agora.json", "manifest.json"):
        forge(folder, name, b"")
    (folder / name).unlink()
    os.mkfifo(folder / name)
    refused(folder, "not an ordinary file")
    assert "not an ordinary file" in verify(folder.parent.parent).problems[0]


@pytest.mark.parametrize("name", ["states.parquet", "frames.zarr"])
def test_a_link_out_of_the_folder(folder, tmp_path, name):
    (folder / name).symlink_to((folder / name).rename(tmp_path / name))
    refused(folder, "leads out of its folder")
    assert verify(folder.parent.parent).damaged == [folder.name]


def test_a_download_cache_of_links_opens(dataset, tmp_path):
    for number, file in enumerate([file for file in dataset.rglob("*") if file.is_file()]):
        (home := tmp_path / f"objects/{number}").mkdir(parents=True)
        file.symlink_to(os.path.relpath(file.rename(home / "blob"), file.parent))
    read_everything(dataset)
    assert not verify(dataset).problems


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places(item, (*path, key))


ODD = [None, True, 0, -1, 2**31, 10**400, 1.5, float("nan"), "", "../x", "\ud800", [], [[]], {}]


@settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_any_one_value_is_read_or_refused(folder, data):
    file = data.draw(st.sampled_from([folder / "manifest.json", folder / "../../agora.json"]))

    def change(node):
        *path, last = data.draw(st.sampled_from(list(places(node))))
        for key in path:
            node = node[key]
        node[last] = data.draw(st.sampled_from(ODD))

    written = file.read_bytes()
    rewrite(file, change)
    try:
        assert use(folder.parent.parent)["frames"].shape == (2, 2, 24, 32, 3)
    except agora.AgoraError as error:
        assert str(folder.parent.parent) in str(error) or "there is no key" in str(error)
    finally:
        file.write_bytes(written)
