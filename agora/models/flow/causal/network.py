"""A causal encoder that runs once for each frame, and a denoiser that runs at each sampling step.

Pixels run from -1 to 1, and a picture at time t is `t * clean + (1 - t) * noise`. The encoder never
sees the noisy frame, so its keys and values can be cached whatever the sampler does.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from agora.models.actions import encode_actions
from agora.models.flow.causal.blocks import AxialBlock, PatchLayout, axes_of, time_layout
from agora.models.flow.causal.exemplars import Exemplars
from agora.models.flow.causal.inverse import ActionGuesses, ActionHeads
from agora.models.flow.causal.odometry import Odometry, recalled
from agora.models.flow.causal.optical_flow import estimated_flow, warped
from agora.models.flow.causal.sketch import GUIDES, Sketch, Tiles
from agora.models.flow.conditioning import layer_norm, sinusoidal_embedding
from agora.models.flow.config import SMALLEST_PATCH, STACKED, FlowConfig
from agora.models.flow.network import MODULATIONS, rope_table
from agora.models.precision import in_float32

CORRECTION = 0.25
"""Scales the last layer, whose corrections are small beside the range of a pixel."""
DOUBT = 0.05
"""The standard deviation of a pixel's error that the network assumes at first."""
END_LOGIT = -3.0
"""At first. From 0, a barely trained game would end at once as often as not."""
FLOW_GRID = 3, 5


class Context(NamedTuple):
    """What each frame is drawn from."""

    previous: Tensor
    """(B, V, T, STACKED, 3, H, W): the frames just before each, oldest first."""
    noise: Tensor
    """(B, V, T, STACKED): the noise level of each of those, or -1 if it is missing."""
    inputs: Tensor | Tiles
    """Actions (B, V, T, [stride,] agents, columns), which may begin some frames earlier; or
    scenes, as tiles or as their sketch."""
    game: int = 0
    """Whose actions they are, among `config.games`."""


class KVCache(NamedTuple):
    """What the blocks along time keep of earlier frames."""

    keys_values: Tensor
    """(B, V, blocks, cached, L, 2, D), oldest first."""
    seen: Tensor
    """(B, V): how many of the newest are real."""
    actions: Tensor
    """(B, V, cached, features), encoded. Those that are unknown are 0."""
    pictures: Tensor
    """(B, V, recalled, 3, H, W), padded to whole patches: the frames that those were taken in."""


class Encoded(NamedTuple):
    halfway: Tensor
    patches: Tensor
    """(B, V, T, L, D), after half of the encoder's blocks and after them all."""
    adaln_input: Tensor
    guide: Tensor
    """(N, C, H, W), padded to whole patches. Its first three channels are a guess at the frame:
    the sketch, or the last frame moved by the predicted optical flow. If it recalls frames, the
    next three are how those differ from the guess."""
    flow: Tensor | None
    layout: PatchLayout
    nearness: Tensor | None
    """From `Odometry`."""


class Denoised(NamedTuple):
    frames: Tensor
    """(B, V, T, 3, H, W)"""
    guess: Tensor
    outcome: Tensor
    """(B, V, T, 1 + agents x rewards): logits of the game's end, and of each agent's reward."""
    flow: Tensor | None = None
    actions: ActionGuesses | None = None
    nearness: Tensor | None = None


class PatchEmbedding(nn.Module):
    """In two stages, which costs far less than one for a large patch."""

    def __init__(self, channels: int, config: FlowConfig) -> None:
        super().__init__()
        self.cells, hidden = config.patch // SMALLEST_PATCH, config.width // 2
        hidden = max(hidden * 2 // max(self.cells, 2), 1)
        self.stem = nn.Conv2d(channels, hidden, SMALLEST_PATCH, SMALLEST_PATCH)
        self.proj = nn.Linear(self.cells**2 * hidden, config.width)

    def forward(self, pictures_NCHW: Tensor) -> Tensor:
        cells = F.gelu(self.stem(pictures_NCHW))
        pattern = "n c (h y) (w x) -> n (h w) (y x c)"
        return self.proj(rearrange(cells, pattern, y=self.cells, x=self.cells))


class Refiner(nn.Module):
    """Three convolutions at half size, from patches and pictures to a correction of each pixel."""

    def __init__(self, channels: int, config: FlowConfig) -> None:
        super().__init__()
        self.cells, hidden, outputs = config.patch // 2, config.channels, 5 + bool(config.recalled)
        self.unpatch = nn.Linear(config.width, self.cells**2 * hidden)
        self.conv1 = nn.Conv2d(4 * channels, hidden, 3, padding=1)
        self.conv2 = nn.Conv2d(hidden, 2 * hidden, 3, padding=1)
        self.head = nn.Conv2d(hidden, 4 * outputs, 3, padding=1)

    def forward(self, patches_NLD: Tensor, pictures_NCHW: Tensor, rows: int) -> Tensor:
        pattern = "n (h w) (y x c) -> n (h y) (w x) c"
        cells = rearrange(self.unpatch(patches_NLD), pattern, h=rows, y=self.cells, x=self.cells)
        fine = rearrange(
            pictures_NCHW.to(cells.dtype), "n c (h y) (w x) -> n h w (y x c)", y=2, x=2
        )
        hidden = self.conv1(fine.movedim(3, 1)) + cells.movedim(3, 1)
        values, gates = self.conv2(F.gelu(hidden)).chunk(2, dim=1)
        found = self.head(torch.addcmul(hidden, values, gates))
        return rearrange(found, "n (y x c) h w -> n c (h y) (w x)", y=2, x=2).float()


class CausalNetwork(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.config, width, scenes = config, config.width, config.reads == "scene"
        if scenes:
            self.sketch = Sketch(config)
        self.blocks = nn.ModuleList()
        if not config.depth:
            return
        encoder, denoiser = axes_of(config)
        self.encoder_depth, self.timed = len(encoder), encoder.count("time")
        axes = encoder + denoiser
        for number, axis in enumerate(axes):
            # Every other block of an axis is of its second kind, and along time the last one is.
            second = axes[:number].count(axis) if axis == "space" else axes[number:].count(axis)
            self.blocks.append(AxialBlock(config, axis, bool(second % 2)))
        self.context_embed = PatchEmbedding(3 * STACKED + (GUIDES if scenes else 2), config)
        self.noisy_embed = PatchEmbedding(3 if scenes else 6, config)
        self.time_embed, self.noise_embed = nn.Linear(32, width), nn.Linear(STACKED * 33, width)
        self.adaln = nn.Sequential(
            nn.Linear(width, width), nn.SiLU(), nn.Linear(width, MODULATIONS * width)
        )
        self.refiner = Refiner(3 + (GUIDES if scenes else 6 if config.recalled else 3), config)
        silent = [self.adaln[-1], self.refiner.head]
        if not scenes:
            self.pos_embed = nn.Parameter(0.1 * torch.randn(math.prod(config.grid), width))
            self.action_embed = nn.Linear(config.all_action_features, width)
            nn.init.normal_(
                self.action_embed.weight, std=max(config.agents * len(config.choices), 1) ** -0.5
            )
            recent = (config.recent + 1) * config.all_action_features
            self.recent_embed = nn.Linear(recent, width, bias=False)
            self.action_flow = nn.Linear(recent, 2 * math.prod(FLOW_GRID), bias=False)
            """The part of the optical flow that is linear in the actions, as a turn's is."""
            self.flow_head = nn.Linear(width, 4 * 4)
            """Optical flow, at four places in each patch."""
            outcomes = 1 + config.agents * len(config.rewards)
            self.outcome_head = nn.Sequential(
                nn.Linear(2 * width, width), nn.GELU(), logits := nn.Linear(width, outcomes)
            )
            nn.init.constant_(logits.bias[:1], END_LOGIT)
            if config.inverse_dynamics:
                self.action_heads = ActionHeads(config)
            if config.recalled:
                self.odometry = Odometry(config.all_action_features)
            if config.exemplars:
                self.exemplars = Exemplars(config.exemplars, config.size)
            silent += [self.flow_head, self.action_flow]
        for weight in (weight for layer in silent for weight in layer.parameters()):
            nn.init.zeros_(weight)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, context: Context, noisy: Tensor, time_BVT: Tensor) -> Denoised:
        """Every frame of some clips at once, each at its own time. The `context` may have more
        clips than are drawn, whose actions are only guessed."""
        if not self.config.depth:
            frames = self.drawn(context)[:, :3].unflatten(0, time_BVT.shape)
            return Denoised(frames, frames, time_BVT[..., None])
        encoded = self.encode(context, drawn=len(noisy))[0]
        guesses = self.action_heads(encoded.patches) if self.config.inverse_dynamics else None
        found = self.denoise(encoded, noisy, time_BVT)
        return found._replace(actions=guesses, nearness=encoded.nearness)

    def sample(
        self, context: Context, cache: KVCache | None, noise: Tensor, steps: int
    ) -> tuple[Denoised, KVCache | None]:
        """Euler steps of equal length, from standard normal `noise`."""
        pictures, time_BVT = self.config.noise_scale * noise, noise.new_zeros(noise.shape[:3])
        if not self.config.depth:
            return self.forward(context, noise, time_BVT), cache
        encoded, cache = self.encode(context, cache)
        for step in range(steps):
            found = self.denoise(encoded, pictures, time_BVT + step / steps)
            pictures = pictures.lerp(found.frames, 1 / (steps - step))
        return found._replace(frames=pictures.clamp(-1, 1)), cache

    def empty_cache(self, games: int, views: int) -> KVCache:
        config, timed = self.config, self.timed if self.config.depth else 0
        shape = games, views, timed, config.cached, math.prod(config.grid), 2, config.width
        actions = games, views, config.cached, config.all_action_features
        pictures = games, views, config.recalled, 3, *(x * config.patch for x in config.grid)
        shapes = shape, shape[:2], actions, pictures
        return KVCache(*(torch.zeros(x, device=self.device) for x in shapes))

    def drawn(self, context: Context) -> Tensor:
        """The sketch of each scene, (N, GUIDES, H, W)."""
        if isinstance(context.inputs, Tensor):
            return context.inputs.flatten(0, 2)
        shape = context.previous.shape
        return self.sketch(context.inputs, math.prod(shape[:3]), *shape[-2:])

    def encode(
        self, context: Context, cache: KVCache | None = None, drawn: int | None = None
    ) -> tuple[Encoded, KVCache | None]:
        """With a `cache`, it goes on from the frames in that, and returns a later one.

        If only the first `drawn` clips will be denoised, only they get a guide.
        """
        config, shape = self.config, context.noise.shape[:3]
        kept = context.noise >= 0
        older, last = (
            self.padded(x.flatten(0, 2))
            for x in (context.previous * kept[..., None, None, None]).unbind(3)
        )
        levels = torch.cat([sinusoidal_embedding(context.noise, 16, 2, 200), ~kept[..., None]], -1)
        adaln_input, pictures = self.noise_embed(levels.flatten(-2)), [2 * last, 4 * (last - older)]
        if config.reads == "scene":
            pictures.append(guide := self.padded(self.drawn(context)))
        else:
            with in_float32(last):
                flow = estimated_flow(older, last)
                pictures.append(F.interpolate(flow / 2, last.shape[-2:]))
        halfway = patches = self.context_embed(torch.cat(pictures, dim=1)).unflatten(0, shape)
        layout = self._layout(shape, last.shape[-2:], cache)
        if config.reads == "actions":
            assert isinstance(context.inputs, Tensor)
            known = self._known_actions(context.inputs, context.game, shape[2], cache)
            cache = cache._replace(actions=known[:, :, shape[2] :]) if cache else None
            # The last few tell how fast things move.
            recent = known.unfold(2, config.recent + 1, 1)[:, :, -shape[2] :].mT
            acted = self.action_embed(recent[..., -1, :]) + self.recent_embed(recent.flatten(3))
            adaln_input = adaln_input + acted
            patches = patches + (self.pos_embed + 0.25 * acted[..., None, :]).to(patches.dtype)

        kept_keys: list[Tensor] = []
        modulation = self.adaln(adaln_input).unflatten(-1, (MODULATIONS, -1))
        for number, block in enumerate(list(self.blocks)[: self.encoder_depth], 1):
            timed = cache is not None and block.axis == "time"
            past = cache.keys_values[:, :, len(kept_keys)] if cache and timed else None
            patches, keys_values = block(patches, modulation, layout, past)
            kept_keys += [keys_values[:, :, -config.cached :]] if timed else []
            halfway = patches if number == self.encoder_depth // 2 else halfway
        if cache and kept_keys:
            seen = (cache.seen + shape[2]).clamp(max=config.cached)
            cache = cache._replace(keys_values=torch.stack(kept_keys, 2), seen=seen)
        if config.reads == "scene":
            return Encoded(halfway, patches, adaln_input, guide, None, layout, None), cache

        drawn_NLD = patches[:drawn].flatten(0, 2)
        last, flow, nearness = last[: len(drawn_NLD)], flow[: len(drawn_NLD)], None
        flow = self._flow(drawn_NLD, recent[:drawn].flatten(0, 2), flow, layout.rows)
        with in_float32(last):
            guide = warped(last, flow)
        if config.recalled:
            guide, nearness, cache = self._recall(guide, last, known[:drawn], layout, cache)
        return Encoded(halfway, patches, adaln_input, guide, flow, layout, nearness), cache

    def _recall(
        self, guess: Tensor, last: Tensor, known: Tensor, layout: PatchLayout, cache: KVCache | None
    ) -> tuple[Tensor, Tensor, KVCache | None]:
        """The guide with what is recalled, `Odometry`'s logits, and the cache with these frames."""
        frames, span = layout.visible.shape[-2:]
        earlier = last.unflatten(0, (-1, frames))
        if cache:
            earlier = torch.cat([cache.pictures.flatten(0, 1), earlier], dim=1)
            cache = cache._replace(pictures=earlier[:, frames:].view_as(cache.pictures))
        nearness = self.odometry(known.flatten(0, 1)[:, -span:], frames)
        logits = nearness + layout.visible[:, 0].float().log()
        found = recalled(logits, earlier, guess.unflatten(0, (-1, frames)))
        return torch.cat([guess, found.flatten(0, 1)], dim=1), nearness, cache

    def denoise(self, encoded: Encoded, noisy: Tensor, time_BVT: Tensor) -> Denoised:
        config, shape, (height, width) = self.config, time_BVT.shape, noisy.shape[-2:]
        noisy, time = self.padded(noisy.flatten(0, 2)), time_BVT.reshape(-1, 1, 1, 1)
        guess, variance = encoded.guide[:, :3], ((1 - time) * config.noise_scale) ** 2
        # What the noisy picture adds to the guess, at about unit size, and nothing at time 0.
        news = (noisy - time * guess) * (
            (4 * time).clamp(max=1) / (variance + 0.01 * time**2).sqrt()
        )
        shown = news if config.reads == "scene" else torch.cat([news / 2, 2 * guess], dim=1)
        patches = encoded.patches[: shape[0]] + self.noisy_embed(shown).unflatten(0, shape)
        time_BVTD = self.time_embed(sinusoidal_embedding(time_BVT, 16, 1, 50))
        modulation = self.adaln(encoded.adaln_input[: shape[0]] + time_BVTD)
        modulation = modulation.unflatten(-1, (MODULATIONS, -1))
        for block in list(self.blocks)[self.encoder_depth :]:
            patches = block(patches, modulation, encoded.layout, None)[0]
        patches = layer_norm(patches)

        pictures = torch.cat([2 * encoded.guide, news / 4], dim=1)
        found = self.refiner(patches.flatten(0, 2), pictures, encoded.layout.rows)
        colours, gain, doubt = found[:, :5].split([3, 1, 1], dim=1)
        mean = guess + CORRECTION * (colours + gain * (guess + 1))
        if config.recalled:
            mean = torch.addcmul(mean, found[:, 5:], encoded.guide[:, 3:])
        # A Wiener filter: the less sure of a pixel it is, the more it takes from the noisy picture.
        prior = DOUBT**2 * (2 * doubt).clamp(-8, 8).exp()
        clean = mean + time * prior / (time**2 * prior + variance) * (noisy - time * mean)
        outcome = time_BVT[..., None]
        if config.reads == "actions":
            outcome = self.outcome_head(_pooled(patches)).float()
        clean, guess = (x[..., :height, :width].unflatten(0, shape) for x in (clean, guess))
        return Denoised(clean, guess, outcome, encoded.flow)

    def _layout(self, shape: torch.Size, size: torch.Size, cache: KVCache | None) -> PatchLayout:
        config, device = self.config, self.device
        rows, columns = (side // config.patch for side in size)
        cached, features = config.cached if cache else 0, config.width // config.heads
        seen = cache.seen.flatten() if cache else torch.zeros(1, device=device)
        time = time_layout(shape[2], cached, config.cached, seen, features)
        return PatchLayout(rows, rope_table(rows, columns, features, device), *time)

    def encoded_actions(self, actions: Tensor, game: int) -> Tensor:
        """(B, V, T, features), with zeros in the places of other games."""
        games = self.config.games
        own = encode_actions(actions, games[game]).flatten(3)
        before = sum(other.action_features for other in games[:game])
        return F.pad(own, (before, self.config.all_action_features - before - own.shape[3]))

    def _known_actions(
        self, actions: Tensor, game: int, frames: int, cache: KVCache | None
    ) -> Tensor:
        """(B, V, cached + frames, features), with zeros for those before the first."""
        encoded, cached = self.encoded_actions(actions, game), self.config.cached
        known = (
            torch.cat([cache.actions, encoded], 2) if cache else F.pad(encoded, (0, 0, cached, 0))
        )
        return known[:, :, -frames - cached :]

    def _flow(self, patches_NLD: Tensor, recent: Tensor, earlier: Tensor, rows: int) -> Tensor:
        """Some share of the earlier flow, and a change. Games scroll and turn, and attention alone
        is slow to learn to copy a shifted picture."""
        found, size = self.flow_head(layer_norm(patches_NLD)).float(), earlier.shape[-2:]
        found = rearrange(found, "n (h w) (y x c) -> n c (h y) (w x)", h=rows, y=2, x=2)
        change, share = F.interpolate(found, size, mode="bilinear").chunk(2, dim=1)
        linear = self.action_flow(recent.flatten(1)).float().view(-1, 2, *FLOW_GRID)
        linear = F.interpolate(linear, size, mode="bilinear", align_corners=True)
        return linear + change + (0.25 + share / 4) * earlier

    def padded(self, pictures_NCHW: Tensor) -> Tensor:
        down, across = (-side % self.config.patch for side in pictures_NCHW.shape[-2:])
        return (
            F.pad(pictures_NCHW, (0, across, 0, down), "replicate")
            if down or across
            else pictures_NCHW
        )


def _pooled(patches_BVTLD: Tensor) -> Tensor:
    return torch.cat([patches_BVTLD.mean(3), patches_BVTLD.amax(3)], dim=-1)


def context_of(
    frames_BVTCHW: Tensor, noise_BVT: Tensor, inputs: Tensor | Tiles, game: int = 0
) -> Context:
    """From consecutive frames, and the level of noise in each, for every frame after the second."""
    previous, noise = (
        torch.stack([x[:, :, :-1], x[:, :, 1:]], dim=3) for x in (frames_BVTCHW, noise_BVT)
    )
    return Context(previous, noise, inputs, game)
