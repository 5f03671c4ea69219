"""Restoring a moving view from training frames."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import agora
from agora.models.flow.causal.alignment import aligned, flow_of, polynomials
from agora.models.flow.causal.choosing import chosen_exemplars, exemplars_for
from agora.models.flow.causal.exemplars import MOTIONS, Anchor
from agora.models.flow.network import to_pixels
from agora.runtime.runs import WEIGHTS, read_notes
from tests import panorama
from tests.commands import result_of


def seen(place, seed=0):
    return to_pixels(torch.tensor(panorama.view(panorama.room(seed), place))).movedim(2, 0)[None]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 127), st.integers(-3, 3))
def test_alignment_finds_a_shift(place, shift):
    motions = 4 * polynomials(32, 32, torch.device("cpu"))
    pictures = seen(place), seen(place + shift), torch.ones(1, 1, 32, 32)
    flow = flow_of(aligned(*pictures, motions, torch.zeros(1, len(motions)), 1, 8), motions)
    assert flow.mean((0, 2, 3)).tolist() == pytest.approx([shift, 0], abs=0.2)


def test_they_are_kept_only_for_a_moving_view_of_places_that_recur(
    panorama_path, other_dataset_path, tmp_path
):
    datasets = panorama_path, panorama.dataset(tmp_path, repainted=True), other_dataset_path
    assert [exemplars_for(agora.open(x).split("train"), 50) for x in datasets] == [50, 0, 0]


def test_a_faded_view_is_restored_and_a_strange_one_is_left(panorama_path):
    exemplars = chosen_exemplars(agora.open(panorama_path).split("train"), 24)

    def error(frame, truth, doubt):
        anchor = Anchor(torch.full((1, 1, 32, 32), doubt), torch.zeros(1, 1 + MOTIONS))
        return (exemplars(frame, torch.zeros(1, 2, 32, 32), anchor)[0] - truth).square().mean()

    faded = 0.8 * F.avg_pool2d(seen(37), 5, 1, 2, count_include_pad=False)
    assert error(faded, seen(37), 0.5) < (faded - seen(37)).square().mean() / 5
    assert error(seen(0, seed=5), seen(0, seed=5), 0.0) < 1e-3


def test_a_run_keeps_them_when_it_resumes(panorama_path, tmp_path):
    command = "train", "renderer", panorama_path, "--preset", "flow-tiny", "--set", "depth=2"
    for run, steps in (("whole", 2), ("parts", 1), ("parts", 2)):
        result_of(*command, "--out", tmp_path / run, "--steps", steps)
    whole, parts = (read_notes(tmp_path / x / WEIGHTS)["digest"] for x in ("whole", "parts"))
    renderer, first = agora.load(tmp_path / "parts"), panorama.view(panorama.room(), 9)
    assert whole == parts and renderer.network.exemplars.frames.any(dim=(1, 2, 3)).all()
    renderer.reset(frames=first[None])
    drawn = [renderer.draw(np.zeros((1, 1, 1, 1)))[0, 0] for _ in range(40)][-1]
    walls = [panorama.view(panorama.room(), place) for place in range(panorama.AROUND)]
    errors = np.abs(np.int16(walls) - drawn).mean((1, 2, 3))
    assert errors.min() < np.median(errors) / 3, "still one view of the room"
