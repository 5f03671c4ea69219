"""Recalling a frame by where the actions have led."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from agora.models.flow.causal.inference import CausalRenderer
from agora.models.flow.causal.network import CausalNetwork
from agora.models.flow.causal.odometry import Odometry, recall_error
from tests.models.flow.test_causal import ACTIONS

TURNS = torch.tensor([0, -1, 1])


def test_it_learns_which_actions_undo_each_other_and_which_stay():
    torch.manual_seed(0)
    odometry, wall = Odometry(3), torch.rand(8, 25, 3, 3, 4)
    optimizer = torch.optim.Adam(odometry.parameters(), 0.01)
    for step in range(200):
        # Most clips are short, and in some of those nothing moves.
        actions = torch.randint(3, (8, 2 if step % 4 else 12))
        frames = wall[torch.arange(8)[:, None], F.pad(TURNS[actions].cumsum(1), (1, 0))]
        optimizer.zero_grad()
        recall_error(odometry(F.one_hot(actions, 3), actions.shape[1]), frames).mean().backward()
        optimizer.step()
    nearness = odometry(F.one_hot(torch.tensor([[1, 1, 1, 0, 2, 2]]), 3), 3)[0]
    assert (nearness[0, :4] > 0).tolist() == [False, False, False, True]
    assert (nearness[2] > 0).tolist() == [False, True, False, False, False, False]


def test_a_view_that_turns_back_is_offered_what_it_saw_within_its_context():
    network = CausalNetwork(replace(ACTIONS, agents=1, views=1, history=8)).requires_grad_(False)
    network.odometry.steps[:] = F.pad(TURNS, (1, 0))[:, None]
    network.refiner.head.bias[5::6] = 1  # It trusts what it recalls, and otherwise keeps its frame.
    renderer = CausalRenderer(network, 1)
    frames = np.random.default_rng(0).integers(256, size=(1, 6, 8, 14, 3), dtype=np.uint8)
    renderer.prime(frames, np.ones((1, 5, 1, 1), np.float32))
    back = np.concatenate([renderer.draw(np.full((1, 1, 1, 1), 2.0)) for _ in range(5)], axis=1)
    errors = np.abs(back.astype(int) - frames[:, 4::-1]).mean((0, 2, 3, 4))
    assert (errors < 5).tolist() == [True, True, True, False, False]
