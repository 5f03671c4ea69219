"""The causal network: its cache, masks, windows, views and batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import agora
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from agora.models.flow import OWN_NOISE
from agora.models.flow.causal.batches import CausalLoader
from agora.models.flow.causal.inference import CausalRenderer
from agora.models.flow.causal.network import CausalNetwork, Context, context_of
from agora.models.flow.causal.sketch import Tiles, TileTable
from agora.models.flow.causal.training import CausalLearner
from agora.models.flow.config import TINY
from agora.models.flow.network import to_colours, to_pixels
from agora.runtime.training.config import TrainConfig, plan_model
from agora.tokenize.sprite_tiles import LEFT, PLANE, PLANES, TOP, sprite_tiles
from tests.commands import refusal, result_of

SLIGHT = replace(TINY, size=(640, 480), causal=True, width=16, depth=6, channels=4, batch=2)
ACTIONS = replace(
    SLIGHT, size=(14, 8), patches=8, reads="actions", history=6, agents=2, choices=(3,),
    centres=(0,), spreads=(1,), views=2, rewards=(0, 1),
)  # fmt: skip
SCENES = replace(SLIGHT, patches=1200, depth=2, window=2, crop=64, cell=20)


def untrained(config=ACTIONS, **changes):
    """With no weight left at zero, so that every path shows in the picture."""
    torch.manual_seed(0)
    network = CausalNetwork(replace(config, **changes)).requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return network


def clip(frames, config=ACTIONS):
    past = torch.rand(2, 2, frames + 1, 3, *config.size[::-1])
    actions = torch.randint(3, (2, 2, frames, 2, 1)).float()
    return context_of(past, torch.rand(past.shape[:3]), actions), torch.randn_like(past[:, :, 1:])


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(2, 7), st.integers(1, 12), st.integers(1, 4), st.sampled_from([0, 2]))
def test_cached_and_uncached_sampling_agree(history, frames, at_once, window):
    network = untrained(history=history, window=window)
    (context, noise), cache, parts = clip(frames), network.empty_cache(2, 2), []
    for first in range(0, frames, at_once):
        some = np.s_[:, :, first : first + at_once]
        found, cache = network.sample(
            Context(*(x[some] for x in context[:3])), cache, noise[some], 3
        )
        parts.append(found.frames)
    whole = network.sample(context, None, noise, 3)[0].frames
    assert torch.allclose(torch.cat(parts, dim=2), whole, atol=1e-4)


def test_a_frame_sees_its_context_and_nothing_earlier_or_later():
    network, (context, noise) = untrained(depth=3), clip(12)
    before = network(context, noise, torch.zeros(2, 2, 12)).frames
    context.previous[0, :, 3] += 0.5
    changed = (network(context, noise, torch.zeros(2, 2, 12)).frames != before).flatten(3).any(3)
    assert changed[0, 0].nonzero()[:, 0].tolist() == [3, 4, 5, 6, 7] and not changed[1].any()


def test_a_call_costs_the_same_late_in_a_rollout():
    renderer, work = CausalRenderer(untrained(history=32), 1), []
    for frame in range(200):
        if frame in (40, 199):
            with torch.profiler.profile(record_shapes=True) as profile:
                renderer.draw(np.zeros((2, 1, 2, 1)))
            work.append([(event.name, event.input_shapes) for event in profile.events()])
        else:
            renderer.draw(np.zeros((2, 1, 2, 1)))
    assert work[0] == work[1] and len(work[0]) > 100


def test_priming_equals_having_been_there():
    network = untrained()
    frames = np.random.default_rng(0).integers(256, size=(2, 5, 8, 14, 3), dtype=np.uint8)
    actions = np.random.default_rng(1).integers(3, size=(5, 2, 1)).astype(np.float32)
    renderer = CausalRenderer(network, 1)
    renderer.prime(frames, np.stack([actions[:4]] * 2))
    drawn = renderer.draw(np.stack([actions[4:]] * 2))[:, 0]

    past = to_pixels(torch.tensor(frames[None, :, [0, 0, 1, 2, 3, 4]])).movedim(5, 3)
    own_first = torch.tensor(np.stack([actions, actions[:, ::-1]]))[None]
    context = context_of(past, torch.zeros(1, 2, 6), own_first)
    wanted = network.sample(context, None, torch.zeros_like(past[:, :, 1:]), 1)[0].frames
    assert np.abs(to_colours(wanted[0, :, -1]).movedim(1, 3).numpy() - drawn.astype(int)).max() <= 1


@pytest.mark.parametrize("cross_view", [True, False])
def test_views_see_each_other_only_if_asked(cross_view):
    renderer, drawn = CausalRenderer(untrained(cross_view=cross_view)), []
    for shade in (0, 200):
        renderer.reset(
            frames=np.uint8([100, shade]).reshape(2, 1, 1, 1) + np.zeros((8, 14, 3), "u1")
        )
        drawn.append(renderer.draw(np.zeros((2, 1, 2, 1)))[0])
    assert np.array_equal(*drawn) != cross_view
    assert renderer.draw(np.zeros((1, 1, 2, 1))).shape == (1, 1, 8, 14, 3), "one view alone"


def test_the_middle_of_a_crop_is_drawn_as_in_the_whole_frame(dataset_path):
    network, placed = untrained(SCENES), sprite_tiles(agora.open(dataset_path)[0].scene(0, 0, 1))

    def drawn(left, top, width, height):
        tiles = placed.copy()
        tiles[:, LEFT : TOP + 1] -= np.int16([left, top])
        places = tiles[:, LEFT : TOP + 1]
        tiles = Tiles(torch.tensor(tiles[((places > -40) & (places < (width, height))).all(1)]))
        past = torch.zeros(1, 1, 2, 3, height, width)
        context = context_of(past, -torch.ones(1, 1, 2), tiles)
        return network(context, past[:, :, 1:], torch.zeros(1, 1, 1)).frames[0, 0, 0]

    whole, crop = drawn(0, 0, 640, 480), drawn(192, 128, 256, 256)
    assert torch.allclose(crop[:, 96:160, 96:160], whole[:, 224:288, 288:352], atol=1e-3)
    assert whole.std() > 0.05


def test_crops_are_paired_with_their_tiles_and_favour_actors(dataset_path):
    """A sketch that is fitted to one batch draws it, and not the same crops in another order."""
    loader = CausalLoader(agora.open(dataset_path), replace(SCENES, batch=16, depth=0, cell=4), 0)
    batch, learner = loader.batch(0), CausalLearner(loader.config)
    placed = batch.inputs.placed
    assert len(placed[placed[:, PLANE] == PLANES - 1, 0].unique()) >= 10
    optimizer = learner.optimizer()
    for _ in range(25):
        optimizer.zero_grad()
        learner.loss(batch)[0].backward()
        optimizer.step()
    scores = [
        learner.loss(x)[1]["psnr"] for x in (batch, batch._replace(frames=batch.frames.flip(0)))
    ]
    assert scores[0] > scores[1] + 6


def test_a_table_takes_the_same_step_from_sparse_and_dense_gradients():
    tables = []
    for dense in (False, True):
        table, copy = TileTable(5, 20), TileTable(5, 20)
        squares = torch.zeros_like(table.rows)
        for numbers in ([1, 3, 3], [0, 3]):
            (table(torch.tensor(numbers)) - 1).square().sum().backward()
            table.rows.grad = table.rows.grad.to_dense() if dense else table.rows.grad
            table.descend(squares, copy)
        assert table.visits.flatten().tolist() == [1, 1, 0, 2, 0] and copy.rows.equal(table.rows)
        tables.append(table.rows)
    assert torch.allclose(*tables) and not tables[0][2].any() and tables[0][3].all()


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    """Episodes of 1 to 9 steps. Action 1 pays the second agent 5, and action 2 ends the game."""
    folder, random = tmp_path_factory.mktemp("doors"), np.random.default_rng(0)
    with agora.Recorder(folder / "capture", agents=["a", "b"], action_space=3) as recorder:
        for number in range(40):
            with recorder.episode([np.zeros((4, 8, 3), np.uint8)] * 2) as episode:
                for tick, action in enumerate([*random.integers(2, size=number % 9), 2], 1):
                    frames = [np.full((4, 8, 3), 20 * tick + view, np.uint8) for view in range(2)]
                    episode.step(
                        [action, 0], frames, reward=[0, 5 * (action == 1)], terminated=action == 2
                    )
    build_dataset([folder / "capture"], folder / "dataset", DatasetConfig(), 1)
    return folder / "dataset"


def test_clips_of_short_episodes_are_paired_and_padded(doors):
    plan = plan_model(TrainConfig(kind="renderer", preset="flow-tiny", batch=64), agora.open(doors))
    assert (plan.model.history, plan.model.views, plan.model.rewards) == (32, 2, (0, 5))
    for number, length in ((0, 2), (3, 31)):
        batch = plan.recipe.loader(agora.open(doors), plan.model, 0).batch(number)
        real, shades = batch.outcomes[..., 0] >= 0, batch.frames[..., 0, 0, 0].int()
        assert real.shape[1:] == (2, length) and not (number and real.all())
        assert (shades[..., 2:] // 20 - shades[..., 1:-1] // 20 == real.int()).all()
        for view in range(2):  # Each has its own agent first.
            action, outcomes = batch.inputs[:, view, -length:, view, 0], batch.outcomes[:, view]
            assert ((outcomes[..., 0] == 1) == (action == 2))[real[:, view]].all()
            assert ((outcomes[..., 2 - view] == 1) == (action == 1))[real[:, view]].all()


def test_a_learned_game_pays_and_ends(doors, tmp_path):
    sizes = [
        f"--set={x}" for x in ("width=32", "heads=2", "depth=2", "history=4", "own_rollouts=0.1")
    ]
    result_of(
        "train",
        "renderer",
        doors,
        "--out",
        tmp_path,
        "--preset",
        "flow-tiny",
        "--steps",
        200,
        *sizes,
    )
    env = agora.make(tmp_path)
    env.reset(seed=0)
    steps = [env.step({"a": action, "b": 0}) for action in (0, 1, 0, 2)]
    assert [step[1] for step in steps] == [{"a": 0, "b": paid} for paid in (0, 5, 0, 0)]
    assert [step[2]["a"] for step in steps] == [False, False, False, True]


def test_own_rollouts_replace_the_context_and_not_the_targets(doors):
    plan = plan_model(TrainConfig(kind="renderer", preset="flow-tiny"), agora.open(doors))
    batch = plan.recipe.loader(agora.open(doors), plan.model, 0).batch(0).on(torch.device("cpu"))
    context = CausalLearner(plan.model).augmented(batch._replace(own_frames=True))
    newest = context.previous[:, :, :, -1]
    assert newest[:, :, 0].equal(batch.frames[:, :, 1]) and (context.noise == OWN_NOISE).all()
    assert not torch.allclose(newest[:, :, 1:], batch.frames[:, :, 2:-1], atol=0.02)


@pytest.mark.parametrize(
    "setting, message",
    [("history=1", "runs from 2"), ("crop=8", "reads scenes"), ("cross_attention=1", "has no")],
)
def test_settings_that_do_not_fit_are_refused(doors, setting, message):
    command = "train", "renderer", doors, "--dry-run", "--preset", "flow-tiny"
    assert message in refusal(*command, "--set", setting)


def test_each_preset_picks_its_network_by_the_data(doors, dataset_path, small_dataset_path):
    def causal(dataset, preset, *settings):
        config = TrainConfig(kind="renderer", preset=preset, settings=settings)
        return plan_model(config, agora.open(dataset)).model.causal

    presets = "flow-tiny", "flow-small", "flow-full"
    found = [
        [causal(x, name) for name in presets] for x in (doors, dataset_path, small_dataset_path)
    ]
    assert found == [[True] * 3, [True, True, False], [False] * 3]
    assert not causal(doors, "flow-tiny", "causal=false")


def test_the_sketch_composites_tiles_from_back_to_front():
    sketch, placed = untrained(SCENES, depth=0).sketch, []
    for number, left, shade in ((7, 0, 0.75), (3, 20, 0.5), (5, 30, 0.25)):
        row = sketch.table.rows[number].view(4, -1)
        row.copy_(torch.tensor([shade - 0.25] * 3 + [0])[:, None])
        placed.append([0, number, left, 0, 0, 0, 63])  # Each is half transparent.
    sketch.lighting.zero_()
    colours = (sketch(Tiles(torch.tensor(placed)), 1, 40, 80)[0, 0, 0, [10, 25, 35, 75]] + 1) / 2
    assert colours.tolist() == pytest.approx([0.375, 0.4375, 0.34375, 0], abs=1e-6)


def test_an_untrained_game_does_not_end():
    for seed in range(8):
        torch.manual_seed(seed)
        renderer = CausalRenderer(CausalNetwork(ACTIONS), 1)
        renderer.draw(np.zeros((2, 1, 2, 1)))
        assert not renderer.results()[1].any()
