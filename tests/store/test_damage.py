import json
import shutil

import pytest

import agora
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from agora.store import tables
from agora.store.manifests import seal
from agora.store.verify import verify


def flip(file, place=None):
    data = bytearray(file.read_bytes())
    data[len(data) // 2 if place is None else place] ^= 1
    file.write_bytes(data)


def truncate(file):
    file.write_bytes(file.read_bytes()[:-7])


def delete(file):
    file.unlink()


def read_everything(episode):
    list(episode.stored_blocks())
    for name in episode.streams:
        for view in range(1 if name == "wall_grids" else episode.views):
            episode.stream(name, view)


def rewrite(file, change):
    document = json.loads(file.read_text())
    del document["checksum"]
    change(document)
    file.write_bytes(seal(document))


@pytest.mark.parametrize("harm", [flip, truncate, delete])
def test_harm_to_any_file_of_an_episode_is_named_and_unreadable(capture_path, tmp_path, harm):
    name = agora.open(capture_path).ids[1]
    files = [file for file in (capture_path / "episodes" / name).rglob("*") if file.is_file()]
    assert len(files) == 10
    for number, file in enumerate(files):
        copy = shutil.copytree(capture_path, tmp_path / str(number))
        harm(copy / file.relative_to(capture_path))
        report = verify(copy)
        assert report.damaged == [name] and file.name in report.problems[0]
        with pytest.raises(agora.AgoraError, match=file.name):
            read_everything(agora.open(copy)[1])
        read_everything(agora.open(copy)[0])
        shutil.rmtree(copy)


@pytest.mark.parametrize("harm", [flip, truncate, delete])
def test_harm_to_any_file_of_a_dataset_is_named(small_dataset_path, tmp_path, harm):
    copy = shutil.copytree(small_dataset_path, tmp_path / "copy")
    assert not verify(copy).problems
    for file in [*copy.glob("*.*"), *copy.glob("shards/val-*/**/*.*")]:
        if file.is_file():
            original = file.read_bytes()
            harm(file)
            assert file.name in verify(copy).problems[0]
            file.write_bytes(original)


def test_only_the_damaged_episode_of_a_shard_is_named(dataset_path, tmp_path):
    copy = shutil.copytree(dataset_path, tmp_path / "copy")
    flip(next(copy.glob("shards/train-*/frames.zarr/c.*")), place=100)
    assert verify(copy).damaged == [agora.open(copy).split("train")[0].id]


def test_a_large_table_is_checked_as_it_is_read(state_dataset_path, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SMALL_FILE", 0)
    intact = shutil.copytree(state_dataset_path, tmp_path / "intact")
    assert agora.open(intact)[7].states.equals(agora.open(state_dataset_path)[7].states)
    for name, place in (("page", None), ("footer", -40)):
        copy = shutil.copytree(state_dataset_path, tmp_path / name)
        flip(next(copy.glob("shards/train-*/states.parquet")), place)
        with pytest.raises(agora.AgoraError, match=r"states\.parquet is damaged"):
            for episode in agora.open(copy):
                read_everything(episode)


def test_a_deleted_episode_is_missed(capture_path, tmp_path):
    copy = shutil.copytree(capture_path, tmp_path / "copy")
    name = agora.open(copy).ids[-1]
    shutil.rmtree(copy / "episodes" / name)
    assert verify(copy).damaged == [name]


def test_a_build_does_not_copy_a_damaged_chunk(capture_path, tmp_path):
    copy = shutil.copytree(capture_path, tmp_path / "copy")
    flip(next(copy.glob("episodes/*/frames.zarr/c.*")))
    with pytest.raises(agora.AgoraError, match="checksum of chunk"):
        build_dataset([copy], tmp_path / "dataset", DatasetConfig(), workers=2)
    with pytest.raises(agora.AgoraError, match="unfinished"):
        agora.open(tmp_path / "dataset")
    assert not (tmp_path / "dataset/partial").exists()


def test_a_later_format_is_refused(state_capture_path, tmp_path):
    header = json.loads((state_capture_path / "agora.json").read_text())
    (tmp_path / "agora.json").write_text(json.dumps(header | {"format_version": 2}))
    with pytest.raises(agora.AgoraError, match=r"format version 2.*upgrade"):
        agora.open(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it["files"].update({"../agora.json": it["files"]["map.parquet"]}), "inside"),
        (lambda it: it.update(files=[]), "does not list files"),
        (lambda it: it.pop("episode"), "does not describe an episode"),
        (lambda it: it["episode"].update(ticks=10**12), "does not describe an episode"),
        (lambda it: it["episode"].update(ticks=10**4, blocks=[10**4]), "rows of actions"),
    ],
)
def test_a_wrong_manifest_is_refused(state_capture_path, tmp_path, change, message):
    copy = shutil.copytree(state_capture_path, tmp_path / "copy")
    rewrite(next(copy.glob("episodes/000000-*/manifest.json")), change)
    with pytest.raises(agora.AgoraError, match=message):
        agora.open(copy)[0].restore(0)
