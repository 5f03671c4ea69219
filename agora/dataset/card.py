"""The dataset card: a README with a contact sheet and plots."""

import io
import json
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from agora.engine.drawing import draw
from agora.store.coverage import coverage_warnings
from agora.store.episode import Episode
from agora.store.manifests import Json
from agora.store.progress import readable_size
from agora.store.summary import split_warnings

CARD, SHEET, PLOTS = "README.md", "contact-sheet.jpg", "coverage.png"
SAMPLES = 12

_SHEET_COLUMNS, _THUMBNAIL = 4, (320, 240)
_PLOT_COLUMNS, _PLOT_SIZE, _LINE = 3, (420, 250), 20
_COUNTED = {
    "themes": "episodes",
    "modes": "episodes",
    "classes": "episodes",
    "monsters": "episodes",
    "events": "occurrences",
    "animations": "character ticks",
}


def card_files(statistics: Json, settings: Json, samples: Sequence[Episode]) -> dict[str, bytes]:
    text = _text(statistics, settings, samples[0])
    return {CARD: text.encode(), SHEET: _contact_sheet(samples), PLOTS: _plots(statistics)}


def _text(statistics: Json, settings: Json, sample: Episode) -> str:
    frames = "frames of {}x{}".format(*sample.size) if sample.size else "no frames"
    poses, warnings = (
        statistics["poses"],
        split_warnings(statistics) + coverage_warnings(statistics),
    )
    lines = [
        "# An agora dataset\n",
        f"{statistics['episodes']:,} episodes of multi-agent play in procedural dungeons, with "
        f"{frames}: {readable_size(statistics['bytes'])}. Digest `{statistics['digest']}`.\n",
        f"![The middle of some episodes]({SHEET})\n",
        *([] if sample.size else ["These pictures were drawn from the stored states.\n"]),
        "## Splits\n",
        "No map is in two splits.\n",
        "| Split | Episodes | Ticks | Frames |",
        "|---|--:|--:|--:|",
        *(
            f"| {name} | {split['episodes']:,} | {split['ticks']:,} | {split['frames']:,} |"
            for name, split in statistics["splits"].items()
        ),
        "\n## Coverage\n",
        f"![Counts of what happens]({PLOTS})\n",
        "| What | Counted in | Counts |",
        "|---|---|---|",
        *(
            f"| {name} | {unit} | {', '.join(f'{k} {n:,}' for k, n in statistics[name].items())} |"
            for name, unit in _COUNTED.items()
        ),
        f"| poses | distinct poses | {poses['seen']:,} of {poses['possible']:,} |\n",
        *(f"- Warning: {message}" for message in warnings),
        "\n## Use\n",
        '```python\nimport agora\n\nclips = agora.Clips("this/folder", split="train")\n```\n',
        "The files are plain Zarr v3 and Parquet. `index.parquet` lists the episodes, and "
        "`agora.json` describes every stream and column. `frames[t]` shows `states[t]`, and "
        "`actions[t]` leads from there to `states[t + 1]`.\n",
        "## Settings\n",
        f"```json\n{json.dumps(settings)}\n```\n",
    ]
    return "\n".join(lines)


def _contact_sheet(samples: Sequence[Episode]) -> bytes:
    sheet, corners = _grid(len(samples), _SHEET_COLUMNS, _THUMBNAIL, "black")
    for episode, (left, top) in zip(samples, corners, strict=True):
        window = (0, episode.frame_count // 2, episode.frame_count // 2 + 1)
        frames = episode.frames(*window) if episode.has_frames else draw(episode.scene(*window))
        sheet.paste(
            Image.fromarray(frames[0]).resize(_THUMBNAIL, Image.Resampling.BOX), (left, top)
        )
        ImageDraw.Draw(sheet).text((left + 6, top + 4), f"{episode.theme}, {episode.mode}", "white")
    return _encoded(sheet, format="JPEG", quality=88)


def _plots(statistics: Json) -> bytes:
    picture, corners = _grid(len(_COUNTED), _PLOT_COLUMNS, _PLOT_SIZE, "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for (name, unit), (left, top) in zip(_COUNTED.items(), corners, strict=True):
        pen.text((left + 12, top + 10), f"{name.capitalize()} ({unit})", "black", font)
        most = max([1, *statistics[name].values()])
        for row, (label, count) in enumerate(statistics[name].items()):
            x, y, length = left + 120, top + 38 + row * _LINE, 200 * count // most
            colour = "#333333" if count else "#c0392b"
            pen.text((left + 12, y), label, colour, font)
            pen.rectangle((x, y + 2, x + length, y + _LINE - 5), "#3b6ea5")
            pen.text((x + length + 6, y), f"{count:,}", colour, font)
    return _encoded(picture, format="PNG", compress_level=3)


def _grid(
    count: int, columns: int, cell: tuple[int, int], colour: str
) -> tuple[Image.Image, list[tuple[int, int]]]:
    """An empty picture, and the corner of each of its cells."""
    corners = [(n % columns * cell[0], n // columns * cell[1]) for n in range(count)]
    size = (min(count, columns) * cell[0], corners[-1][1] + cell[1])
    return Image.new("RGB", size, colour), corners


def _encoded(picture: Image.Image, format: str, **options: int) -> bytes:
    data = io.BytesIO()
    picture.save(data, format, **options)
    return data.getvalue()
