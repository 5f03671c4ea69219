"""What happens in episodes, counted while they are written so that no frame need be read."""

import math
from collections import Counter, defaultdict

import numpy as np
import xxhash

from agora.store.manifests import Json, digest_of
from agora.store.schema import names_of
from agora.store.states import wider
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

_UNNAMED = (None, "import", "the user's own loop")
"""Sources that do not say which game they recorded."""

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

    def saved(self) -> Json:
        counts = {name: dict(sorted(found.items())) for name, found in self._counts.items()}
        return {**self._totals, "counts": counts, "poses": f"{self._poses:x}"}

    def restore(self, saved: Json) -> None:
        self._totals = {name: int(saved[name]) for name in self._totals}
        self._counts = {name: _counter(saved["counts"][name]) for name in self._counts}
        self._poses = int(saved["poses"], 16)

    def result(self) -> Json:
        counts = {
            name: {**dict.fromkeys(_EXPECTED.get(name, ()), 0), **dict(sorted(found.items()))}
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


class Moments:
    """The range, mean and spread of a column of actions, which can be merged."""

    def __init__(self) -> None:
        self._count, self._mean, self._squares = 0, 0.0, 0.0
        self._low, self._high, self._whole = math.inf, -math.inf, True

    def add(self, values: np.ndarray) -> None:
        if len(values):
            with np.errstate(over="ignore", invalid="ignore"):
                spread = [values.mean(), values.var() * len(values), values.min(), values.max()]
            self.merge([len(values), *map(float, spread), bool((values % 1 == 0).all())])

    def merge(self, totals: list[float]) -> None:
        count, mean, squares, low, high, whole = totals
        if count:
            share, gap = count / (self._count + count), mean - self._mean
            self._squares += squares + gap * gap * self._count * share
            self._count, self._mean = self._count + int(count), self._mean + gap * share
            self._low, self._high = min(self._low, low), max(self._high, high)
            self._whole &= bool(whole)

    def totals(self) -> list[float]:
        low, high = (self._low, self._high) if self._count else (0.0, 0.0)
        return [self._count, self._mean, self._squares, low, high, self._whole]

    def result(self) -> Json:
        count, mean, squares, low, high, whole = self.totals()
        deviation = math.sqrt(squares / max(count, 1))
        return {"min": low, "max": high, "mean": mean, "std": deviation, "whole": whole}


class RecordedStatistics:
    """Totals over the records of another game's episodes."""

    def __init__(self) -> None:
        self._totals = dict.fromkeys(("episodes", "ticks", "frames", "agents", "entities"), 0)
        self._endings: Counter[str] = Counter()
        self._games: Counter[str] = Counter()
        self._actions: dict[str, Moments] = defaultdict(Moments)
        self._columns: dict[str, str] = {}
        self._reward = 0.0

    def add(self, record: Json) -> None:
        totals, counts = self._totals, record["counts"]
        totals["episodes"] += 1
        totals["ticks"] += record["ticks"]
        totals["frames"] += record["streams"].get("frames", {"rows": 0})["rows"] * len(
            record["slots"]
        )
        totals["agents"] = max(totals["agents"], len(record["agents"]))
        totals["entities"] = max(totals["entities"], counts["entities"])
        self._endings[record["end"]] += 1
        if (game := record["source"].get("world")) not in _UNNAMED:
            self._games[str(game)] += 1
        self._reward += counts["reward"]
        for name, moments in counts["actions"].items():
            self._actions[name].merge(moments)
        for name, kind in record["columns"].items():
            self._columns[name] = wider(self._columns.get(name, kind), kind)

    def saved(self) -> Json:
        return {
            **self._totals,
            "endings": dict(sorted(self._endings.items())),
            "games": dict(sorted(self._games.items())),
            "actions": {name: moments.totals() for name, moments in self._actions.items()},
            "columns": self._columns,
            "reward": self._reward,
        }

    def restore(self, saved: Json) -> None:
        self._totals = {name: int(saved[name]) for name in self._totals}
        self._endings, self._reward = _counter(saved["endings"]), float(saved["reward"])
        self._games = _counter(saved["games"])
        self._columns = {name: wider(kind, kind) for name, kind in saved["columns"].items()}
        for name, moments in saved["actions"].items():
            self._actions[name].merge(moments)

    def result(self) -> Json:
        return {
            **self._totals,
            "themes": {},
            "events": {},
            "endings": dict(sorted(self._endings.items())),
            "games": dict(sorted(self._games.items())),
            "actions": {name: moments.result() for name, moments in self._actions.items()},
            "columns": self._columns,
            "mean_return": self._reward / max(self._totals["episodes"], 1),
        }


class Totals:
    """The statistics and digest of some episodes, to which more can be added in any order."""

    def __init__(self, own_game: bool) -> None:
        self._statistics = Statistics() if own_game else RecordedStatistics()
        self.bytes = self._sum = 0

    def add(self, record: Json) -> None:
        self._statistics.add(record)
        self._sum += xxhash.xxh3_128_intdigest(record["digest"].encode())
        self._sum %= 1 << 128

    def saved(self) -> Json:
        return self._statistics.saved() | {"bytes": self.bytes, "sum": f"{self._sum:032x}"}

    def restore(self, saved: Json) -> None:
        self._statistics.restore(saved)
        self.bytes, self._sum = int(saved["bytes"]), int(saved["sum"], 16)

    def result(self) -> Json:
        result = self._statistics.result()
        digest = digest_of([result["episodes"], f"{self._sum:032x}"])
        return result | {"bytes": self.bytes, "digest": digest}


def coverage_warnings(statistics: Json) -> list[str]:
    if "actions" in statistics:
        fixed = [name for name, one in statistics["actions"].items() if one["min"] == one["max"]]
        return [f"these actions never change: {', '.join(fixed)}"] if fixed else []
    messages = [
        f"missing {name}: {', '.join(keys)}" for name, keys in statistics["missing"].items()
    ]
    poses = statistics["poses"]
    if poses["seen"] < poses["possible"]:
        messages.append(
            f"missing poses: {poses['possible'] - poses['seen']} of {poses['possible']}"
        )
    return messages


def _counter(counts: Json) -> Counter[str]:
    return Counter({name: int(count) for name, count in counts.items()})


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
