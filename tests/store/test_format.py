"""The pages on the format and on datasets are run, and held to what is written."""

import re
from pathlib import Path

import numpy as np
import pytest

import agora

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def in_data_folder(capture_path, dataset_path, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/capture").symlink_to(capture_path)
    (tmp_path / "data/dataset").symlink_to(dataset_path)
    monkeypatch.chdir(tmp_path)


def test_the_duckdb_query(in_data_folder):
    duckdb = pytest.importorskip("duckdb")
    (query,) = examples("format.md", "sql")
    expected = {}
    for episode in agora.open("data/capture"):
        (block,) = episode.trajectories()
        alive = block.entities["health"][:-1, :4] > 0
        attacks = (block.actions["button"][:, :4] == 1) & alive
        expected[episode.id] = (alive.sum(), attacks.sum())
    for text in (query, query.replace("capture/episodes", "dataset/shards")):
        assert {name: tuple(counts) for name, *counts in duckdb.sql(text).fetchall()} == expected


def test_the_plain_zarr_reads(in_data_folder):
    for code, path in zip(examples("format.md", "python"), ("capture", "dataset"), strict=True):
        assert "agora" not in code
        exec(code, scope := {})
        assert np.array_equal(scope["rgb"], agora.open(f"data/{path}")[3].frames(1, 8, 16))


def test_the_datasets_page(in_data_folder):
    pytest.importorskip("torch")
    scope = {}
    for code in examples("datasets.md", "python"):
        exec(code, scope)
    assert scope["batch"]["frames"].shape == (4, 8, 480, 640, 3)


def test_every_stored_column_is_declared_and_documented(capture_path):
    data, page = agora.open(capture_path), (DOCS / "format.md").read_text()
    for name, columns in data.schema["tables"].items():
        assert data[0].table(name).column_names == list(columns)
        assert [column for column in columns if f"`{column}`" not in page] == []


def test_the_recorder_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in examples("recording.md", "python"):
        exec(code, {})
    assert len(agora.open("data/square")) == 20
    assert agora.open("data/duel")[0].agents == ("red", "blue", "green")
