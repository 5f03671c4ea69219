"""The shape of a flow renderer, and its presets."""

import math
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from agora.base.errors import AgoraError
from agora.media.resize import LONGEST_SIDE
from agora.models.actions import ACTION_FIELDS, ActionCoding
from agora.models.saved import Depth, Positive, Rate, Share, Size
from agora.tokenize.sprite_tiles import SIDE
from agora.tokenize.tokens import HEIGHT, TOKENS, WIDTH

FRAMES = 2
"""Drawn in one call of the two-frame network."""
STACKED = 2
"""The causal network is shown the pixels of this many frames, and attends to earlier ones."""
SMALLEST_PATCH, LONGEST_HISTORY, MOST_RECENT = 4, 1024, 12
_CAUSAL_ONLY = (
    "crop", "window", "noise_scale", "cross_view", "own_rollouts", "exemplars", "action_dropout",
    "inverse_dynamics",
)  # fmt: skip
Side = Annotated[int, Meta(le=LONGEST_SIDE)]


@dataclass(frozen=True, kw_only=True)
class FlowConfig(ActionCoding):
    FITTED: ClassVar = ("size", "views", "rewards", "other_games", *ACTION_FIELDS)

    size: tuple[Side, Side] = (WIDTH, HEIGHT)
    """Width and height of a frame. Training sets it to the dataset's."""
    patches: Size
    """About how many a frame is cut into."""
    width: Positive
    """Features per patch: a multiple of 4 x heads."""
    depth: Depth
    """Transformer blocks. With none, it draws a scene's sketch alone."""
    heads: Positive
    """Of attention."""
    cross_attention: bool
    """Whether each block cross-attends to all the scene tokens."""
    cell: Positive
    """Screen pixels along the side of one cell of a token's learned features."""
    channels: Size
    """Features in such a cell or, if causal, in the convolutions that refine pixels."""

    history: Size = 2
    """The context length: how many of the view's own frames it remembers."""
    history_dropout: float = 0.8
    """The share of clips that lose those frames."""
    history_noise: Share = 0.3
    """The largest standard deviation of noise augmentation, on pixels that run from -1 to 1."""
    reads: Literal["scene", "actions"] = "scene"
    """What it is conditioned on."""

    causal: bool = False
    """Whether it draws one frame a call, with a KV cache. The settings down to batch need this."""
    crop: Size = 0
    """The side, in pixels, of the crops that it learns scenes from, or 0 for whole frames."""
    window: Size = 0
    """The side, in patches, of a window of attention, or 0 for the whole frame."""
    noise_scale: Rate = 1
    """The standard deviation of the noise that sampling starts from. Less favours fine detail."""
    cross_view: bool = True
    """Whether a game's views attend to each other, if it reads actions."""
    own_rollouts: Share = 0
    """The share of batches whose context is the model's own rollout."""
    exemplars: Size = 0
    """How many training frames it keeps, to restore a moving view with, if the data suits that."""
    action_dropout: Share = 0.05
    """The share of clips whose actions are hidden."""
    inverse_dynamics: Share = 0
    """The weight of losses on telling the last action in those clips, and the next one in video."""
    other_games: tuple[ActionCoding, ...] = ()
    """The actions of each dataset after the first. It learns from them, and plays the first."""
    views: Positive = 1
    rewards: tuple[float, ...] = ()
    """The values that it can predict."""

    batch: Size
    """Clips a step, on each rank."""
    learning_rate: Rate
    """AdamW's, at its peak."""
    sharded: bool = False
    """Whether several ranks use FSDP by default."""

    def __post_init__(self) -> None:
        if not 0 <= self.history_dropout <= 1:
            raise AgoraError(f"--history-dropout runs from 0 to 1, not {self.history_dropout}")
        if min(self.batch, self.history, self.patches, *self.size) < 1:
            raise AgoraError("--batch, history, patches and size must each be at least 1")
        if self.channels < 3:
            raise AgoraError(f"channels={self.channels} is too few: three are the sketch's colours")
        if self.width % (4 * self.heads) or SIDE % self.cell:
            raise AgoraError(
                f"width={self.width} must be a multiple of 4 x heads={self.heads}, "
                f"and cell={self.cell} must divide {SIDE}"
            )
        if self.causal:
            self._check_causal()
        else:
            for field in fields(self):
                if field.name in _CAUSAL_ONLY and getattr(self, field.name) != field.default:
                    raise AgoraError(f"{field.name} is a setting of the causal network only")

    def _check_causal(self) -> None:
        if not STACKED <= self.history <= LONGEST_HISTORY:
            raise AgoraError(
                f"history runs from {STACKED} to {LONGEST_HISTORY}, not {self.history}"
            )
        if self.cross_attention:
            raise AgoraError("the causal network has no cross_attention to scene tokens")
        if self.reads == "actions" and (self.crop or not self.depth):
            raise AgoraError("crop, and a depth of 0, are for a renderer that reads scenes")
        if self.reads == "scene" and (self.exemplars or self.inverse_dynamics or self.own_rollouts):
            raise AgoraError(
                "exemplars, inverse_dynamics and own_rollouts are for a renderer that reads actions"
            )
        if self.reads == "scene" and self.size != (WIDTH, HEIGHT):
            raise AgoraError(f"the causal network draws scenes only at {WIDTH}x{HEIGHT}")
        if self.crop and not self.window:
            raise AgoraError("crops teach whole frames only with local attention: set window too")

    @property
    def patch(self) -> int:
        """Pixels along a patch's side."""
        side = max(math.ceil(math.sqrt(math.prod(self.size) / self.patches)), SMALLEST_PATCH)
        return side + -side % SMALLEST_PATCH if self.causal else side

    @property
    def stacked(self) -> int:
        """How many frames' pixels the network is shown at once."""
        return STACKED if self.causal else self.history

    @property
    def cached(self) -> int:
        """How many earlier frames the causal network attends to."""
        return self.history - STACKED

    @property
    def recalled(self) -> int:
        """How many earlier frames' pixels it can recall, by where its actions have taken it."""
        return self.cached if self.reads == "actions" else 0

    @property
    def recent(self) -> int:
        """How many earlier frames' actions the causal network is shown beside the present one."""
        return min(self.cached, MOST_RECENT)

    @property
    def games(self) -> tuple[ActionCoding, ...]:
        return self, *self.other_games

    @property
    def all_action_features(self) -> int:
        """Each game has features of its own, side by side."""
        return sum(game.action_features for game in self.games)

    @property
    def joint_views(self) -> int:
        """How many views it learned to draw together."""
        return self.views if self.cross_view else 1

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches. The last of each may reach past the frame."""
        return math.ceil(self.size[1] / self.patch), math.ceil(self.size[0] / self.patch)

    @property
    def context(self) -> int:
        """How many scene tokens the blocks attend to."""
        return FRAMES * TOKENS if self.cross_attention and self.reads == "scene" else 0


TINY = FlowConfig(
    size=(80, 60), patches=300, width=96, depth=3, heads=2, cross_attention=False,
    cell=8, channels=6, batch=4, learning_rate=3e-3,
)  # fmt: skip
SMALL = FlowConfig(
    patches=1200, width=512, depth=8, heads=8, cross_attention=True,
    cell=4, channels=16, batch=16, learning_rate=1e-3,
)  # fmt: skip
FULL = FlowConfig(
    patches=768, width=1536, depth=26, heads=12, cross_attention=True,
    cell=4, channels=16, batch=16, learning_rate=2e-4, sharded=True,
)  # fmt: skip

_SCENES = {"cell": 1, "window": 4, "patches": 1200, "noise_scale": 2}
_ACTIONS = {"history": 32, "history_noise": 0.15, "history_dropout": 0.01, "noise_scale": 0.2}
CAUSAL: dict[str, dict[str, dict[str, Any]]] = {
    "flow-tiny": {
        "scene": _SCENES
        | {"crop": 128, "width": 96, "heads": 3, "depth": 4, "channels": 16, "batch": 8},
        "actions": _ACTIONS
        | {"patches": 80, "width": 96, "heads": 3, "depth": 6, "channels": 24, "batch": 12}
        | {"exemplars": 8192},
    },
    "flow-small": {
        "scene": _SCENES | {"crop": 256, "window": 8, "channels": 64, "batch": 64},
        "actions": _ACTIONS | {"patches": 300, "depth": 12, "channels": 64, "batch": 128},
    },
    "flow-full": {"actions": _ACTIONS | {"depth": 30, "channels": 128, "batch": 32}},
}
"""How each preset changes for the causal network, by what it reads."""
