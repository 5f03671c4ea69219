"""Small captures and datasets, made once. Tests that change one work on a copy."""

import os

import pytest

import agora
from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig

# The models here are small, and on a busy machine PyTorch's threads mostly wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def capture_path(tmp_path_factory):
    """Six episodes, one of each theme, of 40 ticks and two views."""
    path = tmp_path_factory.mktemp("data") / "capture"
    capture(path, CaptureConfig(episodes=6, ticks=40, views=2), workers=1)
    return path


@pytest.fixture(scope="session")
def dataset_path(capture_path):
    """That capture at full size, with something in every split."""
    return _built(capture_path, "dataset")


@pytest.fixture(scope="session")
def small_dataset_path(capture_path):
    """That capture at 80x60, with the same splits."""
    return _built(capture_path, "small", size=(80, 60))


@pytest.fixture(scope="session")
def state_capture_path(tmp_path_factory):
    """Twelve episodes of 200 ticks, with no frames."""
    path = tmp_path_factory.mktemp("data") / "capture"
    capture(path, CaptureConfig(episodes=12, ticks=200, frames=False), workers=1)
    return path


@pytest.fixture(scope="session")
def state_dataset_path(state_capture_path):
    return _built(state_capture_path, "dataset")


def _built(source, name, **settings):
    build_dataset([source], source.with_name(name), DatasetConfig(**settings), workers=1)
    assert not agora.open(source.with_name(name)).statistics["empty_splits"]
    return source.with_name(name)
