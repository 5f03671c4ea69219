"""Choosing exemplars from the training split, and whether a game has any use for them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agora.models.flow.causal.alignment import TERMS, aligned, flow_of, polynomials
from agora.models.flow.causal.exemplars import CANDIDATES, MOTIONS, Exemplars, thumbnails
from agora.models.flow.network import to_pixels
from agora.store.episode import Episode

POOL_BYTES, STRETCH, ROUNDS = 1 << 30, 64, 32
PAIRS, REACH = 512, 6
"""The prior allows about as much motion as the game makes in this many steps."""
PLAINEST = 0.2
"""That share is left out. A bare wall matches any faded frame, and would trap a rollout."""
BANK_BYTES, SMALLEST_SIDE, SURVEYED_FRAMES = 1 << 27, 32, 8192
MOVING, RECURRING = 0.5, 2.5
"""In a step of a moving view, this share of the pixels changes. Its places recur if another
episode has a frame that is within this many steps' change."""


def exemplars_for(episodes: Sequence[Episode], most: int) -> int:
    """How many to keep: none unless the whole view moves, through places that recur."""
    size, frames = episodes[0].size, sum(episode.frame_count for episode in episodes)
    if not most or size is None or min(size) < SMALLEST_SIDE or len(episodes) < 2:
        return 0
    room, random = BANK_BYTES // (3 * size[0] * size[1]), np.random.default_rng(0)
    halves = [_stretches(episodes[n::2], min(SURVEYED_FRAMES, room) // 2, random) for n in (0, 1)]
    changed = torch.cat([(x[1:] != x[:-1]).any(1).float().mean((1, 2)) for x in halves[0]])
    if changed.median() < MOVING:
        return 0
    own, others = ([thumbnails(to_pixels(x)) for x in half] for half in halves)
    step = torch.cat([x.diff(dim=0).norm(dim=1) for x in own]).median()
    nearest = torch.cdist(torch.cat(own)[::8], torch.cat(others)).amin(1).median()
    count = min(most, room, frames // 8)
    return count if nearest < RECURRING * step and count >= CANDIDATES else 0


def chosen_exemplars(episodes: Sequence[Episode], count: int) -> Exemplars:
    random, size = np.random.default_rng(0), episodes[0].size
    assert size is not None
    stretches = _stretches(episodes, min(10 * count, POOL_BYTES // (3 * size[0] * size[1])), random)
    exemplars, frames = Exemplars(count, size), torch.cat(stretches)
    small = torch.cat([thumbnails(to_pixels(x)) for x in stretches])
    numbers = _spread_out(small, round(count / (1 - PLAINEST)), random)
    colours, edges = small[numbers].unflatten(1, (5, -1)).split([3, 2], dim=1)
    numbers = numbers[(colours.std(2).mean(1) + edges.mean((1, 2)) / 2).topk(count).indices]
    found = {"frames": frames[numbers], "thumbnails": small[numbers]}
    exemplars.load_state_dict(found | {"motions": _motions(stretches, random)})
    return exemplars


def _stretches(
    episodes: Sequence[Episode], frames: int, random: np.random.Generator
) -> list[Tensor]:
    """About that many frames, or all, as uint8 (T, 3, H, W)."""
    places = [(e, at) for e in episodes for at in range(0, e.frame_count - 1, STRETCH)]
    chosen = np.sort(random.permutation(len(places))[: -(-frames // STRETCH)])
    read = (
        e.frames(0, at, min(at + STRETCH, e.frame_count)) for e, at in (places[n] for n in chosen)
    )
    return [torch.tensor(x).movedim(3, 1).contiguous() for x in read]


def _spread_out(points_ND: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """In rounds, with odds by the distance from those chosen so far, as in k-means||."""
    distances, chosen = torch.full([len(points_ND)], 1e6), []
    for size in np.diff(np.linspace(0, count, min(ROUNDS, count) + 1).astype(int)):
        odds = distances.double().numpy() + 1e-9
        chosen.append(random.choice(len(odds), size, size > len(odds), odds / odds.sum()))
        distances = distances.minimum(torch.cdist(points_ND, points_ND[chosen[-1]]).amin(1))
    return torch.from_numpy(np.concatenate(chosen))


def _motions(stretches: Sequence[Tensor], random: np.random.Generator) -> Tensor:
    """From consecutive frames. The second pass has the first one's result as its prior."""
    some = (stretches[n] for n in random.integers(len(stretches), size=PAIRS))
    pairs = torch.stack([x[random.integers(len(x) - 1) :][:2] for x in some])
    before, after = to_pixels(pairs).unbind(1)
    motions, weights = (
        2 * polynomials(after.shape[2], after.shape[3], after.device),
        torch.ones_like(after[:, :1]),
    )
    for scale in (2, REACH):
        amounts = torch.zeros(PAIRS, len(motions))
        for cell in (4, 2):
            amounts = aligned(before, after, weights, motions, amounts, cell)
        _, sizes, kinds = torch.linalg.svd(flow_of(amounts, motions).flatten(1), False)
        motions = (scale * sizes[:, None] * kinds / PAIRS**0.5)[:TERMS].view_as(motions)
    return motions[:MOTIONS].contiguous()
