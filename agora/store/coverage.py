"""What happens in episodes, counted while they are written so that no frame need be read."""

from collections import Counter

import numpy as np

from agora.store.manifests import Json
from agora.store.schema import names_of
from agora.tokenize.patches import PATCHES, Family, numbering
from agora.tokenize.scene import stage
from agora.world.kernel import kernel
from agora.world.kinds import CHARACTER_KINDS, HEROES, Animation, Kind
from agora.world.records import Records
from agora.world.state import CHARACTERS, Event, Mode
from agora.world.terrain import Theme
from agora.world.trajectory import Trajectory

_BODIES = [patch.key for patch in PATCHES if patch.family == Family.BODY]
POSES = len(_BODIES)
_POSE_NUMBERS = numbering(Family.BODY)
_POSE_NUMBERS -= _POSE_NUMBERS[_POSE_NUMBERS >= 0].min()
_TURNS = np.array([1, 1, 0, 1, 1, 2, 2, 2, 3, 3, 4, 3, 3, 2, 2, 2])
"""The turn in which a body is drawn, by its facing."""

_EXPECTED = {
    "themes": names_of(Theme),
    "modes": names_of(Mode),
    "classes": [kind.name.lower() for kind in HEROES],
    "monsters": [kind.name.lower() for kind in CHARACTER_KINDS if kind not in HEROES],
    "events": names_of(Event),
    "animations": names_of(Animation),
}


class EpisodeCounts:
    """Events, and the ticks that characters spend as each kind and in each animation."""

    def __init__(self) -> None:
        self._events = np.zeros(len(Event), np.int64)
        self._ticks = np.zeros((len(Kind), len(Animation)), np.int64)
        self._poses = np.zeros(POSES, np.uint8)

    def add(self, block: Trajectory, first: bool) -> None:
        self._events += np.bincount(block.events["event"], minlength=len(Event))
        _count(block.entities[0 if first else 1 :], self._ticks, self._poses)

    def result(self) -> Json:
        return {
            "events": _named(Event, self._events),
            "kinds": _named(Kind, self._ticks.sum(axis=1)),
            "animations": _named(Animation, self._ticks.sum(axis=0)),
            "poses": np.packbits(self._poses).tobytes().hex(),
        }


class Statistics:
    """Totals over episodes' records, in constant memory."""

    def __init__(self) -> None:
        self._totals = dict.fromkeys(("episodes", "ticks", "frames"), 0)
        self._counts: dict[str, Counter[str]] = {
            name: Counter() for name in (*_EXPECTED, "endings")
        }
        self._poses = 0

    def add(self, record: Json) -> None:
        counts, frames = record.get("counts", {}), record["streams"].get("frames", {"rows": 0})
        self._totals["episodes"] += 1
        self._totals["ticks"] += record["ticks"]
        self._totals["frames"] += frames["rows"] * len(record["slots"])
        for name, key in (("themes", "theme"), ("modes", "mode"), ("endings", "end")):
            if record.get(key) is not None:
                self._counts[name][record[key]] += 1
        for name in ("events", "animations"):
            self._counts[name].update(counts.get(name, {}))
        for kind in counts.get("kinds", {}):
            self._counts["classes" if kind in _EXPECTED["classes"] else "monsters"][kind] += 1
        self._poses |= int(counts.get("poses", "0"), 16)

    def result(self) -> Json:
        counts = {
            name: {**dict.fromkeys(_EXPECTED.get(name, ()), 0), **found}
            for name, found in self._counts.items()
        }
        missing = {
            name: [key for key in _EXPECTED[name] if not counts[name][key]] for name in _EXPECTED
        }
        return {
            **self._totals,
            **counts,
            "poses": {"seen": self._poses.bit_count(), "possible": POSES},
            "missing": {name: keys for name, keys in missing.items() if keys},
        }


def coverage_warnings(statistics: Json) -> list[str]:
    messages = [
        f"missing {name}: {', '.join(keys)}" for name, keys in statistics["missing"].items()
    ]
    poses = statistics["poses"]
    if poses["seen"] < poses["possible"]:
        messages.append(
            f"missing poses: {poses['possible'] - poses['seen']} of {poses['possible']}"
        )
    return messages


def _named(members: type[Event | Kind | Animation], counts: np.ndarray) -> dict[str, int]:
    return {name: n for name, n in zip(names_of(members), counts.tolist(), strict=True) if n}


@kernel
def _count(entities: Records, ticks: np.ndarray, poses: np.ndarray) -> None:
    for tick in range(len(entities)):
        for slot in range(CHARACTERS):
            body = entities[tick, slot]
            if 0 < body.kind < len(_POSE_NUMBERS) and 0 <= body.animation < ticks.shape[1]:
                ticks[body.kind, body.animation] += 1
                turn = _TURNS[body.facing % len(_TURNS)]
                pose = _POSE_NUMBERS[body.kind, body.animation, max(stage(body), 0), turn]
                if pose >= 0:
                    poses[pose] = 1
