"""The shipped runs, by name."""

import json
import shutil
import threading
from functools import partial

import numpy as np
import pytest

import agora
from agora.runtime.runs import SHIPPED, SHIPPED_RUNS, TRAINING, WEIGHTS
from agora.runtime.serve import server
from agora.runtime.ship import ship
from tests.commands import invoke, refusal, result_of


def psnr(renderer, episode):
    errors = renderer.draw(episode.scene(0, 0, 4)) - episode.frames(0, 0, 4).astype(float)
    return 10 * np.log10(255**2 / np.square(errors).mean())


def test_they_fit_in_20_mb_and_have_cards():
    assert sum(file.stat().st_size for file in SHIPPED_RUNS.rglob("*")) < 20e6
    assert all("agora train" in (SHIPPED_RUNS / x / "README.md").read_text() for x in SHIPPED)


def test_they_play_their_games(dataset_path):
    episode = agora.open(dataset_path)[0]
    block = next(episode.trajectories())
    states = block.states(range(block.ticks))
    decided = agora.load("dungeon-sim").decide_all(states, block.actions)["characters"]
    assert (decided == block.outcomes["characters"]).mean() > 0.99
    assert psnr(agora.load("dungeon-layers"), episode) > 35
    env = agora.make("tutorial-chase")
    env.reset(seed=0)
    frame = [env.step(action)[0] for action in [1] * 8 + [3] * 8][-1]
    assert frame[0, 0].tolist() == [80, 160, 255], "the player has gone to the corner"


def test_serve_learned_takes_them(monkeypatch):
    (stop := threading.Event()).set()
    monkeypatch.setattr(server, "serve", partial(server.serve, stop=stop))
    said = json.loads(invoke("serve", "--learned", "--port", 0, "--json").stdout)
    assert said["sim"].startswith("small ") and said["renderer"].startswith("layers ")
    assert "dungeon-sim" in refusal("serve", "--sim", "dungeon-smi", "--port", 0)


@pytest.mark.parametrize("kind, name", [("sim", "dungeon-sim"), ("renderer", "dungeon-layers")])
def test_training_starts_from_them(kind, name, state_dataset_path):
    command = "train", kind, "--init-from", name, "--dry-run", state_dataset_path
    assert result_of(*command)["preset"] == {"sim": "small", "renderer": "layers"}[kind]


def test_a_run_of_ones_own_hides_a_name(sim_run, tmp_path, monkeypatch):
    shipped = agora.load("dungeon-sim").model.source.weight
    shutil.copytree(sim_run, tmp_path / "dungeon-sim")
    monkeypatch.chdir(tmp_path)
    assert not agora.load("dungeon-sim").model.source.weight.equal(shipped)


def test_layers_goes_on_from_its_weights_alone(dataset_path, tmp_path):
    command = "train", "renderer", dataset_path, "--out", tmp_path, "--init-from", "dungeon-layers"
    result_of(*command, "--steps", 1)
    (tmp_path / TRAINING).unlink()
    result = result_of(*command, "--steps", 2)
    assert result["steps"] == 2 and result["validation"]["psnr"] > 30


def test_packing_costs_little(layers_run, dataset_path, tmp_path):
    ship(layers_run, tmp_path)
    episode, runs = agora.open(dataset_path)[0], (layers_run, tmp_path)
    whole, packed = (psnr(agora.load(run), episode) for run in runs)
    assert packed > whole - 0.5
    assert (layers_run / WEIGHTS).stat().st_size > 3 * (tmp_path / WEIGHTS).stat().st_size
