"""Lossless capture of ViZDoom at 640x480, beside a plain loop that writes Zarr with zstd.

pip install vizdoom
python benchmarks/environments.py
"""

import contextlib
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from capture import PEER_CHUNK, disk_bytes, fresh
from measuring import arguments, median_rates, on_cores, row

import agora
from agora.capture.config import EnvironmentConfig
from agora.capture.environments.spaces import ActionCodec
from agora.capture.run import capture

GAME = "VizdoomDeathmatch-MultiBinary-v1"
SETTINGS = {"screen_resolution": "RES_640X480"}
HELD_FRAMES = 96
"""For timing the writers alone, this many are kept in memory and written again and again."""


def replayed(seed, rows):
    """A captured episode's frames, played again, so that every side stores the same."""
    import gymnasium
    import vizdoom.gymnasium_wrapper  # noqa: F401

    with gymnasium.make(GAME, disable_env_checker=True, **SETTINGS) as env:
        codec = ActionCodec(env.action_space)
        yield env.reset(seed=seed)[0]["screen"]
        for numbers in rows:
            yield env.step(codec.decode(numbers))[0]["screen"]


def into_zarr(path, frames, rows):
    chunk, count = np.empty((PEER_CHUNK, 480, 640, 3), np.uint8), len(rows) + 1
    array = zarr.create_array(
        fresh(path),
        shape=(count, *chunk.shape[1:]),
        chunks=chunk.shape,
        dtype="u1",
        compressors=zarr.codecs.ZstdCodec(),
    )
    for tick, frame in enumerate(frames):
        held = tick % PEER_CHUNK + 1
        chunk[held - 1] = frame
        if held == PEER_CHUNK or tick == len(rows):
            array[tick + 1 - held : tick + 1] = chunk[:held]
    return count


def into_recorder(path, frames, rows):
    with agora.Recorder(fresh(path), fps=35) as recorder, recorder.episode(next(frames)) as episode:
        for numbers, frame in zip(rows, frames, strict=True):
            episode.step([numbers], frame)
    return len(rows) + 1


def compare(heading, jobs, rounds):
    """The last job is the plain loop."""
    spent = dict.fromkeys(jobs, np.inf)

    def timed(label):
        began = time.process_time()
        count = jobs[label]()
        spent[label] = min(spent[label], (time.process_time() - began) / count)
        return count

    rates = median_rates({label: lambda label=label: timed(label) for label in jobs}, rounds)
    row(heading, "")
    for label, rate in rates.items():
        ratio, cost = rate / rates[list(jobs)[-1]], 1000 * spent[label]
        row(f"  {label}", f"{rate:,.0f} frames/s, {ratio:.2f}x; {cost:.1f} ms of CPU a frame")


def main():
    options = arguments(__doc__)
    ticks, rounds = (40, 1) if options.smoke else (400, 3)
    config = EnvironmentConfig(env=GAME, arguments=SETTINGS, episodes=1, ticks=ticks, repeat=4)
    # ViZDoom writes its settings where it runs.
    with tempfile.TemporaryDirectory(dir=options.folder) as name, contextlib.chdir(name):
        captured, recorded, peer = (Path.cwd() / part for part in ("captured", "recorded", "peer"))
        episode = capture(captured, config, 1)[0]
        seed, rows = episode.metadata["seed"], episode.action_array()[:, 0]
        held = episode.frames(0, 0, min(HELD_FRAMES, len(rows)))

        def writers(frames):
            return {
                "agora.Recorder": lambda: into_recorder(recorded, frames(), rows),
                "a plain loop into Zarr with zstd": lambda: into_zarr(peer, frames(), rows),
            }

        alone = writers(lambda: itertools.islice(itertools.cycle(held), len(rows) + 1))
        playing = {
            "agora capture --env --workers 1": lambda: (
                capture(fresh(captured), config, 1)[0].frame_count
            ),
            **writers(lambda: replayed(seed, rows)),
        }
        print("The CPU times leave out the game's own process.")
        for cores in range(1, min(2, len(os.sched_getaffinity(0))) + 1):
            with on_cores(cores):
                compare(f"On {cores} core(s), writing alone", alone, rounds)
                compare(f"On {cores} core(s), playing, starting the game included", playing, rounds)
        wanted = zarr.open_array(peer)[:]
        for path in (captured, recorded):
            if not np.array_equal(agora.open(path)[0].frames(), wanted):
                raise SystemExit(f"the {path.name} frames differ from the loop's")
        for path in (captured, recorded, peer):
            row(f"Bytes a frame, {path.name}", f"{disk_bytes(path) / len(wanted) / 1000:.0f} kB")


if __name__ == "__main__":
    main()
