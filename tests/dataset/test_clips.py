import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agora
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from agora.world.actions import as_numbers

KEYS = ["frames", "scene", "actions", "reward", "wall_grids", "x", "health", "present"]


@pytest.fixture(scope="module")
def strided_path(capture_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("strided")
    build_dataset([capture_path], path, DatasetConfig(size=(16, 12), stride=3), workers=1)
    return path


def test_clips_are_every_window_of_the_split_once(small_dataset_path):
    clips = agora.Clips(small_dataset_path, length=30, keys=[])
    expected = [
        (episode.id, view, start)
        for episode in agora.open(small_dataset_path).split("train")
        for view in range(2)
        for start in range(11)
    ]
    assert [(clip["episode"], clip["view"], clip["start"]) for clip in clips] == expected


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.booleans(), st.sampled_from(["one", "all"]), st.integers(1, 13), st.integers(0, 10**6))
def test_a_clip_is_its_stretch_of_the_episode(
    small_dataset_path, strided_path, strided, views, length, index
):
    clips = agora.Clips(strided_path if strided else small_dataset_path, None, length, KEYS, views)
    clip = clips[index % len(clips)]
    episode, window = clips.data[clip["episode"]], slice(clip["start"], clip["start"] + length)
    (block,) = episode.trajectories()
    ticks = np.arange(window.start, window.stop) * episode.stride
    steps = ticks[:, None] + np.arange(3) if strided else ticks
    who = clip["view"] if views == "one" else slice(None)
    characters = block.entities[ticks, :20][:, who]
    expected = {
        "frames": np.stack([episode.frames(view)[window] for view in range(2)], 1)[:, who],
        "scene": np.stack([episode.scene(view)[window] for view in range(2)], 1)[:, who],
        "actions": as_numbers(block.actions)[steps][..., who, :3],
        "reward": block.rewards()[steps][..., who],
        "wall_grids": episode.wall_grids()[ticks][:, who],
        "x": characters["x"],
        "health": characters["health"],
        "present": characters["kind"] != 0,
    }
    assert [key for key in KEYS if not np.array_equal(clip[key], expected[key])] == []


def test_all_views_of_indexed_frames_are_in_step(capture_path):
    clip = agora.Clips(capture_path, split=None, length=4, views="all")[14]
    assert np.array_equal(clip["frames"], agora.draw(clip["scene"]))
    assert clip["actions"].shape == (4, 20, 3) and clip["present"].shape == (4, 20)


def test_only_the_keys_are_read(small_dataset_path, tmp_path):
    copy = shutil.copytree(small_dataset_path, tmp_path / "copy")
    for name in ("frames", "scene", "wall_grids"):
        for folder in copy.glob(f"shards/*/{name}.zarr"):
            shutil.rmtree(folder)
    assert set(agora.Clips(copy, keys=["actions"])[0]) == {"actions", "episode", "view", "start"}
    with pytest.raises(agora.AgoraError, match="missing"):
        agora.Clips(copy)[0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_workers(small_dataset_path, method):
    loading = pytest.importorskip("torch.utils.data")
    clips, order = agora.Clips(small_dataset_path, keys=KEYS), [5, 200, 31, 77]
    expected = [clips[index] for index in order]
    loader = loading.DataLoader(
        clips, 2, sampler=order, num_workers=2, multiprocessing_context=method
    )
    batches = list(loader)
    for key in KEYS:
        found = np.concatenate([batch[key] for batch in batches])
        assert np.array_equal(found, [clip[key] for clip in expected])


def test_bad_requests_are_refused(dataset_path, state_dataset_path, capture_path):
    for path, options, message in (
        (dataset_path, {"length": 41}, "the most is 40"),
        (dataset_path, {"length": 0}, "at least 1"),
        (dataset_path, {"split": "valid"}, "train, val, test"),
        (dataset_path, {"keys": ["mana"]}, "no key 'mana'"),
        (dataset_path, {"views": "both"}, '"one" or "all"'),
        (state_dataset_path, {"keys": ["frames"]}, "--draw"),
        (capture_path, {}, "split=None"),
    ):
        with pytest.raises(agora.AgoraError, match=message):
            agora.Clips(path, **options)
