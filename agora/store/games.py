"""What a capture says about a game that has no adapter of its own."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from agora.base.documents import Json, Text, first_wrong
from agora.base.errors import AgoraError, unless_damaged
from agora.media.resize import LONGEST_SIDE
from agora.store.collection import captured
from agora.store.episode import FRAMES, Episode
from agora.store.files.folders import Folder
from agora.store.manifests import MANIFEST
from agora.store.schema import EPISODES, claim, read_header
from agora.store.streams import Layout
from agora.store.tables import ACTION_PLACES, ACTION_RESULTS, STATE_PLACES
from agora.store.validation import (
    HIGHEST_RATE,
    LARGEST_ROW,
    MOST_ACTION_COLUMNS,
    MOST_ACTION_VALUES,
    MOST_STREAMS,
)

_STREAM_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
TAKEN_NAMES = {"scene", "wall_grids", "actions", "reward", "present", "episode", "view", "start"}
"""Keys of a clip."""


@dataclass(frozen=True, kw_only=True)
class GameSpec:
    """What all episodes of one capture share."""

    rate: float
    """Ticks in a second."""
    streams: Mapping[str, Layout]
    """From `layout_of`. Empty for a capture with no pictures."""
    action_space: Mapping[str, int | None]
    """Each column's count of values, or None for any number. Empty for a video with no log."""
    action_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    agents: Sequence[str] = ()
    """Those whose slots are fixed, in order."""
    extra: Json = field(default_factory=dict)
    """Further keys of the schema, such as "gymnasium"."""

    def __post_init__(self) -> None:
        check_rate(self.rate)
        check_streams(self.streams)
        if self.action_space:
            check_action_space(self.action_space)

    def at_quality(self, quality: str | None) -> "GameSpec":
        """With its frames, which must be RGB, stored at that quality."""
        streams = {n: x.at_quality(quality) if n == FRAMES else x for n, x in self.streams.items()}
        return replace(self, streams=streams)

    def schema(self) -> Json:
        actions = {name: "int32" if n else "double" for name, n in self.action_space.items()}
        names = {name: list(values) for name, values in self.action_names.items()}
        return {
            **self.extra,
            "streams": {name: layout.describe() for name, layout in self.streams.items()},
            "tables": {"actions": ACTION_PLACES | actions | ACTION_RESULTS, "states": STATE_PLACES},
            "action_space": dict(self.action_space),
            **({"action_names": names} if names else {}),
            **({"agents": list(self.agents)} if self.agents else {}),
        }


def check_rate(rate: float) -> None:
    if not isinstance(rate, int | float) or not 0 < rate <= HIGHEST_RATE:
        raise AgoraError(f"fps must be above 0 and at most {HIGHEST_RATE:,}, not {rate!r}")


def check_streams(streams: Mapping[str, Layout]) -> None:
    if streams and FRAMES not in streams:
        raise AgoraError(f'name the main pictures "frames": these are {", ".join(streams)}')
    if len(streams) > MOST_STREAMS:
        raise AgoraError(f"there are {len(streams)} picture streams; the most is {MOST_STREAMS}")


def check_action_space(space: Mapping[str, int | None]) -> None:
    if not 1 <= len(space) <= MOST_ACTION_COLUMNS:
        raise AgoraError(f"an action needs 1 to {MOST_ACTION_COLUMNS} numbers, not {len(space):,}")
    for name, count in space.items():
        if not name or name in ACTION_PLACES | ACTION_RESULTS:
            raise AgoraError(f"a part of an action cannot be called {name!r}: rename it")
        if count is not None and not (isinstance(count, int) and 1 <= count <= MOST_ACTION_VALUES):
            raise AgoraError(
                f"action {name!r} needs a count of values from 1 to {MOST_ACTION_VALUES:,}, "
                f"or None for any number, not {count!r}"
            )


def layout_of(name: str, picture: np.ndarray) -> Layout:
    """How to store a stream, given one view's picture: (H, W) or (H, W, C)."""
    shape, dtype = picture.shape, picture.dtype
    if not isinstance(name, str) or not _STREAM_NAME.fullmatch(name) or name in TAKEN_NAMES:
        raise AgoraError(
            f"a stream cannot be called {name!r}: use lower-case letters, digits and underscores, "
            f"and none of {', '.join(sorted(TAKEN_NAMES))}"
        )
    if dtype.kind not in "buif" or dtype.itemsize > 8 or len(shape) not in (2, 3):
        raise AgoraError(
            f"{name} must be numbers of shape (H, W) or (H, W, C), not {dtype} {shape}"
        )
    if name == FRAMES and (dtype != np.uint8 or shape[2:] not in ((), (1,), (3,), (4,))):
        raise AgoraError(
            f"frames must be uint8 RGB, RGBA or grey with the channels last, not {dtype} {shape}: "
            "convert them, or store them as a further stream"
        )
    if not (min(shape) > 0 and max(shape[:2]) <= LONGEST_SIDE):
        raise AgoraError(f"{name} needs sides of 1 to {LONGEST_SIDE}, not the shape {shape}")
    if math.prod(shape) * dtype.itemsize > LARGEST_ROW:
        raise AgoraError(f"a picture of {name} is over {LARGEST_ROW >> 20} MiB: {dtype} {shape}")
    return Layout(shape, dtype.name, ("view", "y", "x", "channel")[: len(shape) + 1])


def begin_recording(root: Folder, game: GameSpec, settings: Json) -> GameSpec:
    """Make a folder a capture of this game, or check that it is one, with these settings.

    Returns the game with its actions and agents in the order that the capture has them in.
    """
    schema = game.schema()
    claim(root, "capture", settings, schema, game.rate)
    header = read_header(root)
    there = traits(header["rate"], header["schema"])
    if difference := first_difference(there, traits(game.rate, schema)):
        name, old, new = difference
        raise AgoraError(
            f"{root} holds another game: its {name} is {old}, and this one's is {new}. "
            "Record into another folder"
        )
    agents = header["schema"].get("agents") or _first_agents(root, game)
    return replace(game, action_space=header["schema"]["action_space"], agents=agents)


def _first_agents(root: Folder, game: GameSpec) -> Sequence[str]:
    """For a header that names none."""
    with unless_damaged():
        for name in (root / EPISODES).holding(MANIFEST) if len(game.agents) > 1 else ():
            return Episode(*captured(root, name)).agents
    return game.agents


def traits(rate: float, schema: Json) -> Json:
    """What two sets of episodes must agree on to be of one game."""
    streams = {
        f"{name} stream": f"{layout['dtype']} {tuple(layout['shape'])}"
        + (f" of {layout['lossy']} quality" if layout.get("lossy") else "")
        for name, layout in schema["streams"].items()
    }
    return {
        "action space": json.dumps(schema["action_space"], sort_keys=True),
        "list of action names": json.dumps(schema.get("action_names", {}), sort_keys=True),
        **streams,
        "fps": f"{rate:g}",
    }


def first_difference(old: Json, new: Json) -> tuple[str, str, str] | None:
    for name in old | new:
        if old.get(name) != new.get(name):
            return name, old.get(name, "absent"), new.get(name, "absent")
    return None


def named_game(name: str | None) -> Json:
    """For an episode's `source`."""
    if name is not None and (first_wrong(name, Text) or not 0 < len(name) <= 200):
        raise AgoraError(f"a game's name is text of 1 to 200 characters, not {name!r:.80}")
    return {} if name is None else {"game": name}
