"""Random 8-frame RGB clips on one core, beside RGB Zarr with LZ4 and chunks of 1.

    python benchmarks/loader.py

Both sides read the same windows from a warm page cache.
"""

import functools
import tempfile
from pathlib import Path

import floors
import numpy as np
import zarr
from measuring import arguments, median_rates, on_cores, row

import agora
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
    episodes, ticks, count = (2, 100, 60) if options.smoke else (6, 600, 400)
    with tempfile.TemporaryDirectory(dir=options.folder) as name, on_cores(1):
        folder = Path(name)
        capture(folder / "capture", CaptureConfig(episodes=episodes, ticks=ticks, views=2), 1)
        data = build_dataset([folder / "capture"], folder / "dataset", DatasetConfig(), 1)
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
        }
        jobs = {label: functools.partial(read_clips, one, picks) for label, one in ours.items()}
        jobs["zstd alone, on the same windows"] = lambda: floors.decoding(data, windows, LENGTH)
        baseline = "RGB Zarr with LZ4 and chunks of 1, frames only"
        jobs[baseline] = lambda: sum(len(peer(window)) for window in windows)
        rates = median_rates(jobs, 3 if options.smoke else 9)
        for label, speed in rates.items():
            row(label, f"{speed:,.0f} frames/s, {speed / rates[baseline]:.2f}x")


if __name__ == "__main__":
    main()
