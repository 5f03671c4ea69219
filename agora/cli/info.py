"""`agora info`"""

import json
import textwrap

import click

from agora.cli.options import json_option
from agora.cli.output import totals, warn

_COUNTED = ("themes", "modes", "endings", "classes", "monsters", "events", "animations")


@click.command("info")
@click.argument("path")
@json_option
def command(path: str, as_json: bool) -> None:
    """Show what the capture or dataset at PATH holds, and what it lacks.

    Themes, modes, endings, classes and monsters are counted in episodes; animations in ticks of
    one character.

    \b
    Example:
      agora info data/capture
    """
    from agora.store.collection import open_data
    from agora.store.summary import summarize

    summary = summarize(open_data(path))
    if as_json:
        click.echo(json.dumps(summary))
        return
    size, poses = summary["size"], summary["poses"]
    splits = {name: split["episodes"] for name, split in summary.get("splits", {}).items()}
    rows = {
        summary["kind"]: totals(summary),
        "frames": "{}x{}".format(*size) if size else "none",
        "digest": summary["digest"],
        "splits": _listed(splits),
        **{name: _listed(summary[name]) for name in _COUNTED},
        "poses": f"{poses['seen']:,} of {poses['possible']:,}",
    }
    for label, text in rows.items():
        if text:
            lines = textwrap.fill(
                text, 100, initial_indent=f"{label:12}", subsequent_indent=" " * 12
            )
            click.echo(lines.replace("=", " "))
    for message in summary["warnings"]:
        warn(message)


def _listed(counts: dict[str, int]) -> str:
    """An equals sign keeps each name and its count on one line."""
    return ", ".join(f"{name}={count:,}" for name, count in counts.items())
