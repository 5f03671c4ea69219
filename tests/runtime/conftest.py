import pytest

from agora.runtime.training.train import TrainConfig, train


@pytest.fixture(scope="session")
def sim_run(state_dataset_path, tmp_path_factory):
    """`small`, trained just long enough to walk and to meet walls."""
    run = tmp_path_factory.mktemp("runs") / "sim"
    train(state_dataset_path, run, TrainConfig(kind="sim", steps=250))
    return run


@pytest.fixture(scope="session")
def layers_run(dataset_path, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "layers"
    train(dataset_path, run, TrainConfig(kind="renderer", steps=1000))
    return run
