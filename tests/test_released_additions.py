"""Later kinds of data and run open as they did. If the art or the tokens change, data that is drawn
on read must still give these frames."""

import json
import tarfile

import numpy as np
import pytest

from tests.commands import result_of
from tests.released import additions, reading
from tests.test_released import as_far_as


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(additions.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", additions.DATA)
def test_data_reads_as_it_did(name, tmp_path):
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    assert as_far_as(reading.described(name), expected) == expected
    assert result_of("verify", name)["ok"]


@pytest.mark.parametrize("name", additions.RUNS)
def test_a_run_computes_what_it_did_and_resumes(name):
    with np.load("outputs.npz") as outputs:
        assert np.abs(additions.outputs(name) - outputs[name]).mean() <= 0.02 * outputs[name].std()
    assert additions.command(name, "--steps", 2 * additions.STEPS)["steps"] == 2 * additions.STEPS
