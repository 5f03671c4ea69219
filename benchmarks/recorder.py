"""The Recorder beside a plain Zarr loop with zstd, on ViZDoom at 640x480.

pip install vizdoom
python benchmarks/recorder.py
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import zarr
from capture import PEER_CHUNK, doom, fresh
from measuring import arguments, median_rates, on_cores, row

import agora


def play(game, count):
    """The same buttons and frames every time: random presses, each held for four ticks."""
    random = np.random.default_rng(0)
    game.set_seed(0)
    game.new_episode()
    for tick in range(count):
        if tick % 4 == 0:
            buttons = random.integers(0, 2, game.get_available_buttons_size()).tolist()
        game.make_action(buttons)
        if game.is_episode_finished():
            game.new_episode()
        yield buttons, game.get_state().screen_buffer


def into_zarr(steps, path, count):
    chunk = np.empty((PEER_CHUNK, 480, 640, 3), np.uint8)
    array = zarr.create_array(
        fresh(path),
        shape=(count, *chunk.shape[1:]),
        chunks=chunk.shape,
        dtype="u1",
        compressors=zarr.codecs.ZstdCodec(),
    )
    for tick, (_, frame) in enumerate(steps):
        chunk[tick % PEER_CHUNK] = frame
        if (tick + 1) % PEER_CHUNK == 0:
            array[tick + 1 - PEER_CHUNK : tick + 1] = chunk
    return count


def into_recorder(steps, path, count):
    with (
        agora.Recorder(fresh(path), fps=35) as recorder,
        recorder.episode(next(steps)[1]) as episode,
    ):
        for buttons, frame in steps:
            episode.step(buttons, frame)
    return count


def compare(label, steps, folder, count, rounds):
    paths = {"zarr": folder / "zarr", "agora": folder / "agora"}
    jobs = {
        "zarr": lambda: into_zarr(steps(), paths["zarr"], count),
        "agora": lambda: into_recorder(steps(), paths["agora"], count),
    }
    rates = median_rates(jobs, rounds)
    assert (agora.open(paths["agora"])[0].frames(0, 8, 16) == zarr.open(paths["zarr"])[8:16]).all()
    for name, path in paths.items():
        size = sum(file.stat().st_size for file in path.rglob("*")) / count / 1000
        row(f"{label}: {name}", f"{rates[name]:,.0f} frames/s, {size:.0f} kB a frame")
    row(f"{label}: ratio", f"{rates['agora'] / rates['zarr']:.2f}")


def main():
    options = arguments(__doc__)
    count, rounds = (32, 1) if options.smoke else (480, 3)
    for cores in (1, 2):
        with (
            tempfile.TemporaryDirectory(dir=options.folder) as name,
            on_cores(cores),
            doom(name) as game,
        ):
            folder, played = Path(name), list(play(game, min(count, 96)))

            def stored(played=played):
                return itertools.islice(itertools.cycle(played), count)

            compare(f"{cores} cores, playing", lambda: play(game, count), folder, count, rounds)
            compare(f"{cores} cores, writing alone", stored, folder, count, rounds)


if __name__ == "__main__":
    main()
