"""Small captures and datasets, made once. Tests that change one work on a copy."""

import os
import signal

import pytest

import agora
from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from tests import other_game, panorama
from tests.once import made_once
from tests.s3 import s3, s3_server  # noqa: F401

# The models here are small, and on a busy machine PyTorch's threads mostly wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

FIRST = (
    "runtime/test_evaluation.py",
    "test_scaling.py",
    "cluster/",
    "benchmark",
    "runtime/",
)


def pytest_collection_modifyitems(items):
    """Slow files go first, so that the workers finish together and seldom wait for a shared run."""
    items.sort(key=lambda item: [part not in item.nodeid.split("::")[0] for part in FIRST])


@pytest.fixture(scope="session")
def capture_path(tmp_path_factory):
    """Six episodes, one of each theme, of 40 ticks and two views."""
    return _captured(tmp_path_factory, "frames/capture", episodes=6, ticks=40, views=2)


@pytest.fixture(scope="session")
def dataset_path(capture_path, tmp_path_factory):
    """That capture at full size, with something in every split."""
    return _built(tmp_path_factory, capture_path, "frames/dataset")


@pytest.fixture(scope="session")
def small_dataset_path(capture_path, tmp_path_factory):
    """That capture at 80x60, with the same splits."""
    return _built(tmp_path_factory, capture_path, "frames/small", size=(80, 60))


@pytest.fixture(scope="session")
def state_capture_path(tmp_path_factory):
    """Twelve episodes of 200 ticks, with no frames."""
    return _captured(tmp_path_factory, "states/capture", episodes=12, ticks=200, frames=False)


@pytest.fixture(scope="session")
def state_dataset_path(state_capture_path, tmp_path_factory):
    return _built(tmp_path_factory, state_capture_path, "states/dataset")


@pytest.fixture(scope="session")
def other_capture_path(tmp_path_factory):
    """Twelve episodes of tests/other_game.py: 24 ticks, and two agents with a 32x24 view each."""
    return made_once(tmp_path_factory, "other/capture", other_game.record)


@pytest.fixture(scope="session")
def other_dataset_path(other_capture_path, tmp_path_factory):
    """That capture, with something in every split."""
    return _built(tmp_path_factory, other_capture_path, "other/dataset", val=0.2, test=0.2)


def _captured(factory, name, **settings):
    config = CaptureConfig(**settings)
    return made_once(factory, name, lambda path: capture(path, config, workers=1))


def _built(factory, source, name, **settings):
    def build(path):
        build_dataset([source], path, DatasetConfig(**settings), workers=1)
        assert not agora.open(path).statistics["empty_splits"]

    return made_once(factory, name, build)


@pytest.fixture(scope="session")
def panorama_path(tmp_path_factory):
    """A dataset of a view that turns about in one room."""
    return made_once(tmp_path_factory, "panorama", panorama.dataset) / "dataset"
