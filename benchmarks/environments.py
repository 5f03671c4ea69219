"""Lossless capture of ViZDoom at 640x480, beside a plain loop that writes Zarr with zstd.

pip install vizdoom
python benchmarks/environments.py
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from capture import PEER_CHUNK, disk_bytes, fresh
from measuring import arguments, median_rates, on_cores, row

from agora.capture.config import EnvironmentConfig
from agora.capture.environments.spaces import ActionCodec
from agora.capture.run import capture

GAME = "VizdoomDeathmatch-MultiBinary-v1"
SETTINGS = {"screen_resolution": "RES_640X480"}


def plain_loop(path, episodes):
    """Plays captured seeds and actions again, so that both sides store the same frames."""
    import gymnasium
    import vizdoom.gymnasium_wrapper  # noqa: F401

    env = gymnasium.make(GAME, disable_env_checker=True, **SETTINGS)
    chunk, frames = np.empty((PEER_CHUNK, 480, 640, 3), np.uint8), 0
    for number, (seed, actions) in enumerate(episodes):
        shape = (len(actions) + 1, *chunk.shape[1:])
        array = zarr.create_array(
            path / str(number),
            shape=shape,
            chunks=chunk.shape,
            dtype="u1",
            compressors=zarr.codecs.ZstdCodec(),
        )
        for tick in range(shape[0]):
            observation = (env.step(actions[tick - 1]) if tick else env.reset(seed=seed))[0]
            held = tick % PEER_CHUNK + 1
            chunk[held - 1] = observation["screen"]
            if held == PEER_CHUNK or tick == len(actions):
                array[tick + 1 - held : tick + 1] = chunk[:held]
        frames += shape[0]
    env.close()
    return frames


def plays_of(data):
    import gymnasium

    with gymnasium.make(GAME) as env:
        codec = ActionCodec(env.action_space)
    return [
        (episode.metadata["seed"], [codec.decode(row) for row in episode.action_array()[:, 0]])
        for episode in data
    ]


def main():
    options = arguments(__doc__)
    ticks = 40 if options.smoke else 400
    config = EnvironmentConfig(env=GAME, arguments=SETTINGS, episodes=1, ticks=ticks, repeat=4)
    # ViZDoom writes its settings where it runs.
    with tempfile.TemporaryDirectory(dir=options.folder) as name, contextlib.chdir(name):
        ours, peer, spent = Path.cwd() / "ours", Path.cwd() / "peer", {}
        data = capture(ours, config, 1)
        plays, frames = plays_of(data), data.statistics["frames"]

        def timed(label, job):
            began = time.process_time()
            count = job()
            spent[label] = min(spent.get(label, np.inf), time.process_time() - began)
            return count

        jobs = {
            "ours": lambda: timed(
                "ours", lambda: capture(fresh(ours), config, 1).statistics["frames"]
            ),
            "peer": lambda: timed("peer", lambda: plain_loop(fresh(peer), plays)),
        }
        for cores in range(1, min(2, len(os.sched_getaffinity(0))) + 1):
            with on_cores(cores):
                rates = median_rates(jobs, 1 if options.smoke else 3)
            row(f"On {cores} core(s), starting the game included", "")
            row("  agora capture --env --workers 1", f"{rates['ours']:,.0f} frames/s")
            row("  a plain loop into Zarr with zstd", f"{rates['peer']:,.0f} frames/s")
            row("  capture against the loop", f"{rates['ours'] / rates['peer']:.2f}x")
        if not np.array_equal(data[0].frames(), zarr.open_array(peer / "0")[:]):
            raise SystemExit("the two sides stored different frames")
        for label, path, who in (("ours", ours, "Capture"), ("peer", peer, "The loop")):
            size, cost = disk_bytes(path) / frames / 1000, 1000 * spent[label] / frames
            row(f"{who}, a frame", f"{size:.0f} kB; {cost:.1f} ms of CPU, less the game's process")


if __name__ == "__main__":
    main()
