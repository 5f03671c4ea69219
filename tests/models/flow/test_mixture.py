"""One flow model that learns from several datasets, some of them video alone."""

import json

import numpy as np
import pytest
import torch

import agora
from agora.models.flow.causal.network import context_of
from agora.models.flow.network import to_pixels
from agora.runtime.training.config import TrainConfig, plan_model
from tests.commands import refusal, result_of
from tests.once import made_once
from tests.runtime.test_other_games import LIGHTS

SMALL = "width=32", "heads=2", "depth=2", "history=2", "channels=4"


def lamp(path, name, choose, side=8):
    """The picture's colour is the last action."""
    random = np.random.default_rng(0)
    with agora.Recorder(path / f"{name}-capture", action_space=3) as recorder:
        for group in range(12):
            action = group % 3
            with recorder.episode(np.tile(LIGHTS[action], (side, side, 1)), group=group) as episode:
                for _ in range(12):
                    action = choose(action, random)
                    episode.step(action, np.tile(LIGHTS[action], (side, side, 1)))
    options = "--val", 0.2, "--test", 0.2, "--workers", 1
    result_of("build-dataset", path / f"{name}-capture", "--out", path / name, *options)


@pytest.fixture(scope="session")
def lamps(tmp_path_factory):
    def make(path):
        lamp(path, "random", lambda _, random: random.integers(3))
        lamp(path, "expert", lambda last, _: (last + 1) % 3, side=16)

    return made_once(tmp_path_factory, "lamps", make)


def test_batches_follow_the_weights_and_hidden_actions_are_absent(lamps, other_dataset_path):
    more, data = (str(lamps / "expert"), str(other_dataset_path)), agora.open(lamps / "random")
    config = TrainConfig(
        kind="renderer", more_datasets=more, weights=(1, 3, 1), hide_actions=more[:1]
    )
    plan = plan_model(config, data)
    loader, learner = (
        plan.recipe.mixture(plan.mixture, plan.model, 0),
        plan.recipe.learner(plan.model),
    )
    batches = [loader.batch(number) for number in range(20)]
    assert np.bincount([x.game for x in batches]) == pytest.approx([4, 12, 4], abs=1)
    assert all(x.inputs.isnan().all() == (x.game == 1) for x in batches)
    assert all(x.frames.shape[-2:] == (8, 8) and learner.loss(x)[0].isfinite() for x in batches)
    assert [bool(x["labels"]) for x in loader.facts()["mixture"]] == [True, False, True]


def test_it_learns_the_experts_actions_from_video_and_random_play(lamps, tmp_path):
    settings = [f"--set={x}" for x in (*SMALL, "inverse_dynamics=0.3", "action_dropout=0.5")]
    command = "train", "renderer", lamps / "random", lamps / "expert", "--out", tmp_path, *settings
    result_of(*command, "--hide-actions", lamps / "expert", "--steps", 250)
    past = to_pixels(torch.tensor(LIGHTS[[[2, 0, 1], [0, 1, 2], [1, 2, 0]]]))
    past = past.view(3, 1, 3, 3, 1, 1).expand(-1, -1, -1, -1, 8, 8)
    context = context_of(past, torch.zeros(3, 1, 3), torch.full((3, 1, 2, 1, 1), torch.nan))
    guesses = agora.load(tmp_path).network(context, past[:, :, 1:], torch.zeros(3, 1, 2)).actions
    assert [x[:, 0, 0, 1:4].argmax(-1).tolist() for x in guesses] == [[1, 2, 0]] * 2

    env = agora.make(tmp_path)
    env.reset(seed=0)
    assert env.step(1)[0].mean((0, 1)).argmax() == 0, "it plays the first game"
    assert str(lamps) not in json.dumps(json.loads((tmp_path / "config.json").read_text()))
    assert "mixture" in refusal(*command, "--steps", 251), "it resumes only on the same mixture"


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--weight", 1), "once for each dataset"),
        (("--weight", 1, "--weight", "nan"), "above 0"),
        (("--hide-actions", "elsewhere"), "not among the datasets"),
        (("--preset", "cells"), "are for a causal flow model"),
    ],
)
def test_a_mixture_that_makes_no_sense_is_refused(lamps, flags, message):
    command = "train", "renderer", lamps / "random", lamps / "expert", "--dry-run"
    assert message in refusal(*command, *flags)
