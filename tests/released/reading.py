"""What is read from a released folder: hashes of stored data, and the models' outputs."""

import hashlib
import json

import numpy as np

import agora
from tests.released.internals import load_renderer, load_world

DATA = ("capture", "dataset", "other-capture", "other-dataset")
FACTS = ("id", "ticks", "views", "stride", "theme", "mode", "seed", "split", "end", "group")
MORE_FACTS = (
    *("slots", "agents", "siblings", "source", "metadata"),
    *("has_frames", "size", "frame_count", "action_columns"),
)


def hashed(array):
    array = np.ascontiguousarray(array)
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def described(path):
    """Later versions may add keys and columns to this, but not change or drop one."""
    data = agora.open(path)
    clip = agora.Clips(data, split=None, length=2, views="all")[-1]
    return {
        "digest": data.digest,
        "frames": data.statistics["frames"],
        "episodes": {str(place): _episode(episode) for place, episode in enumerate(data)},
        "clip": {key: hashed(clip[key]) for key in ("frames", "actions") if key in clip},
    }


def _episode(episode):
    found = {name: getattr(episode, name) for name in FACTS}
    if episode.has_frames:
        found["frames"] = [hashed(episode.frames(view)) for view in range(episode.views)]
    for name in ("actions", "states", "events"):
        columns = getattr(episode, name).to_pydict().items()
        found[name] = {column: digest(values) for column, values in columns}
    if episode.theme:
        last = episode.restore(episode.ticks)
        found |= {
            "scene": hashed(episode.scene()),
            "wall_grids": hashed(episode.wall_grids()),
            "ground": hashed(episode.map["ground"]),
            "restored": [hashed(last["characters"][name]) for name in ("x", "y", "health")],
        }
    return found


def in_full(episode):
    """With the rest of what the docs list."""
    found = _episode(episode) | {name: getattr(episode, name) for name in MORE_FACTS}
    found["action_array"] = hashed(np.nan_to_num(episode.action_array(), nan=-99))
    found["types"] = {
        name: digest([str(field) for field in getattr(episode, name).schema])
        for name in ("actions", "states", "events")
    }
    if episode.palette is not None:
        found |= {"palette": hashed(episode.palette), "indices": hashed(episode.indices())}
    return found


def simulated(folder):
    """Each character's branch, facing and animation, from each stored state and its actions."""
    world, episode = load_world(folder / "sim"), agora.open(folder / "capture")[0]
    results = []
    for tick, actions in enumerate(np.nan_to_num(episode.action_array()).astype(int)):
        world.restore(episode.restore(tick))
        result = world.step(actions)["characters"]
        results.append([result[name] for name in ("branch", "facing", "animation")])
    return np.array(results)


def drawn(folder):
    """The two frames that follow the other game's first."""
    renderer = load_renderer(folder / "flow")
    episode = agora.open(folder / "other-capture")[0]
    renderer.reset(frames=episode.frames(0, 0, 1))
    return renderer.draw(episode.action_array(0, 2)[None])
