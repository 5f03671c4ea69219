"""A dataset that stores only states gives what one with stored frames does."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agora
from agora.adapters.dungeon import schema
from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from tests.commands import contents, refusal, result_of
from tests.once import made_once

SHAPES = {"full": (), "small": ("--size", "40x30", "--stride", 3), "sparse": ("--stride", 20)}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The first episode has two blocks."""

    def make(path):
        for name, episodes, ticks in (("long", 1, 1050), ("short", 3, 70)):
            settings = CaptureConfig(
                episodes=episodes, ticks=ticks, views=2, frames=False, seed=ticks
            )
            capture(path / name, settings, workers=1)
        for name, flags in SHAPES.items():
            for way in ("draw", "draw-on-read"):
                out = "--out", path / f"{name}-{way}", "--workers", 1, "--val", 0, "--test", 0
                result_of("build-dataset", path / "long", path / "short", f"--{way}", *flags, *out)

    return made_once(tmp_path_factory, "on-read", make)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(list(SHAPES)), st.integers(1, 20), st.floats(0, 1))
def test_clips_are_the_same_byte_for_byte(built, shape, length, place):
    keys = "frames", "scene", "wall_grids", "actions", "reward", "id", "x", "score", "occupied"
    stored, drawn = (
        agora.Clips(built / f"{shape}-{way}", None, length, keys, "all", final=True)
        for way in ("draw", "draw-on-read")
    )
    one, other = (clips[int(place * (len(stored) - 1))] for clips in (stored, drawn))
    assert len(stored) == len(drawn) and one.keys() == other.keys()
    assert all(np.array_equal(one[key], other[key]) for key in one)


def test_snapshots_give_the_states_that_the_tables_do(built):
    keys = "occupied", *agora.open(built / "long").state_columns
    tables, snapshots = (
        agora.Clips(built / name, None, 1050, keys, "all", final=True)[0]
        for name in ("long", "full-draw-on-read")
    )
    assert all(np.array_equal(tables[key], snapshots[key]) for key in keys)
    assert all(tables[key].dtype == snapshots[key].dtype for key in keys)


def test_it_counts_its_frames_and_names_what_it_needs(built):
    stored, drawn = (result_of("info", built / f"full-{x}") for x in ("draw", "draw-on-read"))
    assert drawn["frames"] == stored["frames"] and 20 * drawn["bytes"] < stored["bytes"]
    header, plain = (
        json.loads((built / f"full-{x}/agora.json").read_text()) for x in ("draw-on-read", "draw")
    )
    assert (header["format_version"], plain["format_version"]) == (2, 1)
    assert header["schema"]["drawn_on_read"] == {"art": 1, "tokens": 1}
    assert result_of("verify", built / "small-draw-on-read", "--replay")["replayed"] == 4


def test_other_art_is_refused_and_not_drawn(built, monkeypatch):
    monkeypatch.setitem(schema.VERSIONS, "art", 0)
    with pytest.raises(agora.AgoraError, match="with version 1 of the art"):
        agora.open(built / "full-draw-on-read")[0].frames(0, 0, 1)


def test_draw_turns_it_into_a_plain_one(built, tmp_path):
    command = "build-dataset", built / "small-draw-on-read", "--workers", 1
    plain = result_of(*command, "--draw", "--out", tmp_path / "plain")
    assert plain["digest"] == agora.open(built / "small-draw").digest
    part = result_of(*command, "--episode", "1", "--out", tmp_path / "part")
    assert part["settings"]["draw_on_read"] and part["size"] == [40, 30]


def test_an_export_is_the_same(built, tmp_path):
    for way in ("draw", "draw-on-read"):
        result_of(
            "export", built / f"small-{way}", "--format", "webdataset", "--out", tmp_path / way
        )
    stored, drawn = (
        {name: data for name, data in contents(tmp_path / way).items() if name.endswith(".tar")}
        for way in ("draw", "draw-on-read")
    )
    assert stored and stored == drawn


def test_what_cannot_be_drawn_on_read_is_refused(built, other_dataset_path, tmp_path):
    command, flag = ("build-dataset", "--out", tmp_path / "out"), "--draw-on-read"
    assert "another game" in refusal(*command, other_dataset_path, flag)
    assert "leave out --quality" in refusal(*command, built / "long", flag, "--quality", "low")
    assert "give one" in refusal(*command, built / "long", flag, "--draw")
    assert "other sources are not" in refusal(*command, built / "full-draw-on-read", built / "long")
