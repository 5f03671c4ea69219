"""Random 8-frame RGB clips on one core, beside RGB Zarr with LZ4 and chunks of 1.

    python benchmarks/loader.py

Both sides read the same windows from a warm page cache.
"""

import functools
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import floors
import numpy as np
import zarr
from measuring import arguments, median_rates, on_cores, row

import agora
from agora.adapters.dungeon.episode import DungeonEpisode
from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig

LENGTH = 8


def plain_zarr(data, folder):
    """An array for each episode and view."""
    arrays, codec = {}, zarr.codecs.BloscCodec(cname="lz4", shuffle="noshuffle")
    for episode in data:
        for view in range(episode.views):
            frames = episode.frames(view)
            arrays[episode.id, view] = zarr.create_array(
                folder / f"{episode.id}-{view}",
                data=frames,
                chunks=(1, *frames.shape[1:]),
                compressors=codec,
            )
    return arrays


def read_clips(clips, picks):
    shapes = (clips[pick % len(clips)]["frames"].shape for pick in picks)
    return sum(int(np.prod(shape[:-3])) for shape in shapes)


def main():
    options = arguments(__doc__)
    episodes, ticks, count = (2, 100, 60) if options.smoke else (4, 600, 400)
    with tempfile.TemporaryDirectory(dir=options.folder) as name, on_cores(1):
        folder = Path(name)
        capture(folder / "capture", CaptureConfig(episodes=episodes, ticks=ticks, views=4), 1)
        data = build_dataset([folder / "capture"], folder / "dataset", DatasetConfig(), 1)
        drawn = build_dataset(
            [folder / "capture"], folder / "drawn", DatasetConfig(draw_on_read=True), 1
        )
        arrays = plain_zarr(data, folder / "peer")
        clips = functools.partial(agora.Clips, data, None, LENGTH)
        places = clips(keys=[])
        picks = np.random.default_rng(0).integers(len(places), size=count)
        windows = [places[pick] for pick in picks]

        def peer(window):
            start = window["start"]
            return arrays[window["episode"], window["view"]][start : start + LENGTH]

        assert np.array_equal(clips()[picks[0]]["frames"], peer(windows[0]))
        ours = {
            "Clips, frames only": clips(keys=["frames"]),
            "Clips, with actions and scenes": clips(),
            "Clips, with actions and scenes, all views in step": clips(views="all"),
            "Clips drawn on read, frames only": agora.Clips(drawn, None, LENGTH, ["frames"]),
        }
        jobs = {label: functools.partial(read_clips, one, picks) for label, one in ours.items()}
        jobs["zstd alone, on the same windows"] = lambda: floors.decoding(data, windows, LENGTH)
        baseline = "RGB Zarr with LZ4 and chunks of 1, frames only"
        jobs[baseline] = lambda: sum(len(peer(window)) for window in windows)
        rates = median_rates(jobs, 3 if options.smoke else 9)
        for label, speed in rates.items():
            row(label, f"{speed:,.0f} frames/s, {speed / rates[baseline]:.2f}x")
        stored = sum(
            file.stat().st_size for file in (folder / "drawn/shards").rglob("*") if file.is_file()
        )
        row("Bytes a frame, drawn on read", f"{stored / drawn.statistics['frames']:.0f}")
        states(data, picks)


def states(data, picks):
    """A dataset with no snapshots, as format 1 had them, is read from its tables."""

    def read(clips, from_tables):
        with (
            mock.patch.object(DungeonEpisode, "_snapshots", None) if from_tables else nullcontext()
        ):
            return sum(len(clips[pick]["x"]) for pick in picks)

    for keys in (["x", "y", "health"], list(data.state_columns)):
        clips = agora.Clips(data, None, LENGTH, keys)
        rates = median_rates({x: functools.partial(read, clips, x) for x in (False, True)}, 3)
        ratio = f"{rates[False] / rates[True]:.1f}x that from the tables"
        row(f"Clips of {len(keys)} state columns", f"{rates[False]:,.0f} ticks/s, {ratio}")


if __name__ == "__main__":
    main()
