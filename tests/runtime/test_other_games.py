"""Learning another game: flow on actions, its scores, and the action decoder."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import agora
from agora.adapters.dungeon.camera import action_inputs
from agora.media.renderer import RendererDriver
from agora.models.actions import own_first
from agora.models.decoder import training as decoder_training
from agora.models.decoder.inference import DecoderPolicy
from agora.models.decoder.network import DecoderConfig, compact
from agora.models.decoder.training import DecoderLearner
from agora.models.flow.config import TINY
from agora.models.flow.inference import FlowRenderer
from agora.models.flow.training import FlowLearner, FlowLoader
from agora.runtime.evaluation.clips import EvalClip, RepeatLastFrame, stored_actions
from agora.runtime.inference.loading import load_decoder
from agora.runtime.runs import WEIGHTS, load_arrays
from agora.world.actions import as_actions
from tests import other_game
from tests.commands import refusal, result_of
from tests.once import made_once

LIGHTS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)


def lights_dataset(path, choose, stride=1):
    """Each of two views shows its own agent's last action as a colour."""
    random = np.random.default_rng(0)
    with agora.Recorder(path / "capture", fps=10, agents=("a", "b"), action_space=3) as recorder:
        for group in range(12):
            actions = random.integers(0, 3, 2)
            shown = lambda actions: np.tile(LIGHTS[actions][:, None, None], (1, 8, 8, 1))  # noqa: E731
            with recorder.episode(shown(actions), group=group) as episode:
                for _ in range(12):
                    actions = choose(actions, random)
                    episode.step(actions, shown(actions))
    options = ("--val", 0.2, "--test", 0.2, "--workers", 1, "--stride", stride)
    result_of("build-dataset", path / "capture", "--out", path / "dataset", *options)
    return path / "dataset"


@pytest.fixture(scope="session")
def lights(tmp_path_factory):
    """Random actions, and a flow model of them."""

    def make(path):
        dataset = lights_dataset(path, lambda _, random: random.integers(0, 3, 2))
        options = ("--preset", "flow-tiny", "--steps", 150, "--batch", 8)
        result_of("train", "renderer", dataset, "--out", path / "flow", *options)

    return made_once(tmp_path_factory, "lights", make)


def decoder_scores(dataset, backbone, run, *flags):
    options = ("--backbone", backbone, "--out", run, "--steps", 60, "--batch", 16, *flags)
    return result_of("train", "decoder", dataset, *options)


def test_flow_learns_what_each_views_actions_do(lights, tmp_path):
    options = ("--renderer", lights / "flow", "--out", tmp_path, "--clips", 2)
    scores = result_of("eval", "world", lights / "dataset", *options)["renderer"]
    assert scores["next_psnr"] > scores["baseline"]["next_psnr"] + 6
    assert scores["next_psnr"] > scores["shuffled_psnr"] + 6
    assert scores["baseline"]["next_psnr"] == scores["baseline"]["shuffled_psnr"]
    assert scores["psnr"] > scores["baseline"]["psnr"] + 6 and scores["entity_psnr"] is None


def test_a_batch_pairs_frames_with_the_actions_that_led_to_them(tmp_path):
    data = agora.open(lights_dataset(tmp_path, lambda _, random: random.integers(0, 3, 2), 3))
    config = replace(FlowLoader.fit_config(TINY, data), batch=16)
    batch = FlowLoader(data, config, 0).batch(0)
    assert batch.inputs.shape == (16, 2, 3, 2, 1)
    assert np.array_equal(batch.frames[:, -2:, 0, 0], LIGHTS[batch.inputs[:, :, -1, 0, 0].int()])
    clip = EvalClip(data[0], 1, 0, 3)
    driver = RendererDriver(FlowRenderer(FlowLearner(config).ema))
    assert clip.drawn_by(driver, [1]).shape == (1, 3, 8, 8, 3)


def test_a_view_of_another_slot_gets_its_own_agents_actions(tmp_path):
    """Two cameras are both on the first of three agents, each of whom keeps to one action."""
    frames = np.zeros((2, 8, 8, 3), np.uint8)
    with agora.Recorder(tmp_path / "capture", fps=10, agents=3, action_space=3) as recorder:
        for group in range(12):
            with recorder.episode(frames + group, group=group) as episode:
                for _ in range(2):
                    episode.step([0, 1, 2], frames)
    options = ("--out", tmp_path / "data", "--val", 0.2, "--test", 0.2, "--workers", 1)
    result_of("build-dataset", tmp_path / "capture", *options)
    data = agora.open(tmp_path / "data")
    config = replace(FlowLoader.fit_config(TINY, data), batch=16)
    assert data[0].slots == (0, 0) and FlowLoader(data, config, 0).openings().shape[1] == 1
    assert (FlowLoader(data, config, 0).batch(0).inputs[..., 0] == torch.arange(3)).all()
    inputs = EvalClip(data[0], 1, 0, 2).inputs(RendererDriver(RepeatLastFrame((8, 8))), range(2))
    assert [own_first(each, view)[0, :, 0].tolist() for view, each in enumerate(inputs)] == [
        [0, 1, 2]
    ] * 2
    actions = np.stack([as_actions([(1, 0, 0), (2, 0, 0), (3, 0, 0)])])
    given = action_inputs(actions, slots=[1, 2])
    assert [given[view, 0, view, 0] for view in range(2)] == [2, 3]


def test_an_agent_who_leaves_between_two_frames_is_absent_from_then_on(tmp_path):
    frame = np.zeros((8, 8, 3), np.uint8)
    with agora.Recorder(tmp_path / "c", fps=10, agents=("a", "b"), action_space=3) as recorder:
        for group in range(12):
            with recorder.episode(frame + group, group=group) as episode:
                for tick in range(4):
                    episode.step({"a": 1, "b": 2} if tick < 3 else {"a": 1}, frame)
    options = ("--val", 0.2, "--test", 0.2, "--workers", 1, "--stride", 2)
    result_of("build-dataset", tmp_path / "c", "--out", tmp_path / "data", *options)
    data = agora.open(tmp_path / "data")
    inputs = FlowLoader(data, FlowLoader.fit_config(TINY, data), 0).batch(0).inputs
    assert np.array_equal(inputs[0].flatten(), [1, 2, 1, 2, 1, 2, 1, np.nan], equal_nan=True)


def test_missing_agents_are_absent(other_dataset_path):
    actions = stored_actions(agora.open(other_dataset_path)[0], 3, 2, agents=3)
    assert np.isnan(actions[:, 2]).all() and set(actions[:, :2].flat) <= set(
        range(len(other_game.MOVES))
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("sim", "--preset", "small"),
        ("renderer", "--preset", "layers"),
        ("renderer", "--preset", "flow-tiny", "--reads", "scene"),
    ],
)
def test_asking_another_game_for_tokens_is_explained(other_dataset_path, tmp_path, arguments):
    kind, *options = arguments
    message = refusal("train", kind, other_dataset_path, "--out", tmp_path / "run", *options)
    assert "another game" in message and not (tmp_path / "run").exists()


def test_the_action_to_predict_does_not_leak(lights, tmp_path):
    """These actions are random, and show plainly in the next frame."""
    scores = decoder_scores(lights / "dataset", lights / "flow", tmp_path)["validation"]
    assert scores["accuracy"] < 0.55


def test_a_decoder_learns_a_rule_on_a_frozen_backbone_and_plays_it(lights, tmp_path):
    dataset, run = lights_dataset(tmp_path, lambda last, _: (last + 1) % 3), tmp_path / "decoder"
    result = decoder_scores(dataset, lights / "flow", run)
    assert result["validation"]["accuracy"] > 0.95 > 0.4 > result["validation"]["baseline_accuracy"]
    backbone, weights = (load_arrays(each / WEIGHTS)[0] for each in (lights / "flow", run))
    assert all(np.array_equal(weights[f"backbone.{name}"], x) for name, x in backbone.items())
    assert result["parameters"] < 0.05 * sum(x.size for x in backbone.values())
    assert str(lights) not in (run / "config.json").read_text()

    policy, frames = load_decoder(run), np.tile(LIGHTS[:, None, None], (1, 20, 30, 1))
    policy.act(frames[[2, 0, 1] * 20])
    assert (policy.act(frames[[0, 1, 2] * 20])[:, 0] == [1, 2, 0] * 20).mean() > 0.7

    painter = ("--env", "tests.capture.environments.games:Painter", "--episodes", 1, "--workers", 1)
    assert result_of("capture", tmp_path / "played", "--policy", run, *painter)["frames"] == 6
    crowd = ("--env", "tests.capture.environments.games:Crowd", *painter[2:])
    assert "chooses among the actions" in refusal(
        "capture", tmp_path / "c", "--policy", run, *crowd
    )
    assert "capture with --env" in refusal("capture", tmp_path / "own", "--policy", run)


def test_a_decoder_plays_our_own_game_from_pictures(small_dataset_path, flow_run, tmp_path):
    options = ("--backbone", flow_run, "--out", tmp_path / "run", "--steps", 1, "--batch", 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder_training.DecoderLoader, "validation_clips", 2)
        result_of("train", "decoder", small_dataset_path, *options, "--untrained-backbone")
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["model"]["backbone_digest"] is None
    options = ("--episodes", 1, "--ticks", 4, "--no-frames", "--workers", 1)
    result_of("capture", tmp_path / "played", "--policy", tmp_path / "run", *options)
    actions = agora.open(tmp_path / "played")[0].actions.to_pandas()
    assert set(actions.query("slot == 0").control) == {2}


def test_continuous_actions_are_scored_against_their_mean():
    backbone = replace(
        TINY, size=(8, 8), reads="actions", agents=1, choices=(2,), centres=(0,), spreads=(1,)
    )
    coding = {"choices": (0, 2), "centres": (5.0, 1.0), "spreads": (2.0, 1.0)}
    learner = DecoderLearner(compact(DecoderConfig(backbone=backbone, commonest=(5, 2), **coding)))
    actions = torch.tensor([[9.0, 2], [5, 1], [torch.nan, torch.nan]])
    batch = decoder_training.DecoderBatch(
        torch.zeros(3, 2, 8, 8, 3, dtype=torch.uint8), actions[:, None]
    )
    loss, metrics = learner.loss(batch)
    assert loss.isfinite() and metrics["baseline_squared_error"] == 2
    assert metrics["baseline_accuracy"] == 0.5


def test_a_decoder_needs_a_flow_backbone(other_dataset_path, layers_run, tmp_path):
    command = ("train", "decoder", other_dataset_path, "--out", tmp_path / "run")
    assert "needs --backbone" in refusal(*command)
    assert "a backbone is a flow renderer" in refusal(*command, "--backbone", layers_run)


def test_a_model_of_one_game_is_refused_for_another(lights, other_dataset_path, tmp_path):
    run, out = lights / "flow", ("--out", tmp_path / "out")
    wanted = "a model of another game: it learned the actions"
    assert wanted in refusal("eval", "world", other_dataset_path, "--renderer", run, *out)
    assert wanted in refusal("capture", tmp_path / "out", "--renderer", run, "--workers", 1)
    with pytest.raises(agora.AgoraError, match=wanted):
        agora.parallel_env(renderer=run)
    assert not (tmp_path / "out").exists()
    options = ("--preset", "flow-tiny", "--steps", 1, "--batch", 4)
    message = refusal("train", "renderer", lights / "dataset", "--out", run, *options)
    assert "settings: model.batch is 8 there and 4 now. Use" in message
    assert "not its file: game:Game" in refusal("capture", tmp_path, "--env", "game.py:Game")


def test_more_agents_than_a_model_knows_are_refused(lights, tmp_path):
    with agora.Recorder(tmp_path / "capture", fps=10, agents=3, action_space=3) as recorder:
        frame = np.zeros((8, 8, 3), np.uint8)
        with recorder.episode(frame) as episode:
            episode.step([0, 1, 2], frame)
    dataset, shares = tmp_path / "dataset", ("--val", 0, "--test", 0.999, "--workers", 1)
    result_of("build-dataset", tmp_path / "capture", "--out", dataset, *shares)
    options = ("--renderer", lights / "flow", "--out", tmp_path / "out")
    assert "has 3 agents" in refusal("eval", "world", dataset, *options)


class Undeclared:
    reads = "frames"

    def __init__(self):
        self.action_space = {"action": None}

    def act(self, frames):
        return np.full((len(frames), 1), 1.8)


def test_a_policy_of_undeclared_actions_plays_the_nearest(tmp_path):
    painter = ("--env", "tests.capture.environments.games:Painter", "--episodes", 1, "--workers", 1)
    result_of("capture", tmp_path, "--policy", f"{__name__}:Undeclared", *painter)
    assert set(agora.open(tmp_path)[0].actions["action"].to_pylist()) == {2}


def test_a_decoder_reads_only_the_labels_that_it_may(lights):
    """An episode has two views of 12 steps."""
    data, config = agora.open(lights / "dataset"), DecoderConfig(labels=29, chunk=4, batch=29)
    config = replace(config, backbone=replace(TINY, size=(8, 8)))
    loader = decoder_training.DecoderLoader
    loader = loader(data, loader.fit_config(config, data), 0)
    spans, known = loader.labels.spans, loader.batch(0).actions[..., 0].isfinite()
    assert [(x.view, x.steps) for x in spans] == [(0, 12), (1, 12), (0, 5)]
    assert loader.facts() == {"labels": 29, "episodes": 2}
    assert known.sum(0).tolist() == [29, 26, 23, 20], "a chunk stops at the last label"
    first = data[spans[0].position].action_array(0, 4)[:, 0]
    assert np.array_equal(loader.examples([loader.labels[0]]).actions[0], first)


def test_too_many_labels_are_refused(lights, tmp_path):
    command = "train", "decoder", lights / "dataset", "--backbone", lights / "flow"
    assert "has only" in refusal(*command, "--out", tmp_path, "--labels", 10**5)


@pytest.mark.parametrize("replan, wanted", [(1, [0, 10, 20, 30]), (3, [0, 1, 2, 30])])
def test_a_chunk_is_played_until_the_next_is_planned(replan, wanted):
    """At frame t, this plans 10 t, 10 t + 1 and 10 t + 2. An older plan counts half as much."""
    coding = {"choices": (0,), "centres": (0,), "spreads": (1,)}
    config = DecoderConfig(backbone=replace(TINY, size=(8, 8)), chunk=3, replan=replan, **coding)
    policy = DecoderPolicy(compact(config))
    policy.predict = lambda seen: 10.0 * seen[0, -1, 0, 0, 0] + np.arange(3).reshape(1, 3, 1)
    played = [policy.act(np.full((1, 8, 8, 3), t, np.uint8)).item() for t in range(4)]
    assert played == pytest.approx(wanted)
