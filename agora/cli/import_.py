"""`agora import`"""

from collections.abc import Callable
from typing import Any

import click

from agora.cli.options import Pair, given_flags, json_option, quality_option
from agora.cli.output import show, totals, warn, working


def _once(*names: str, **settings: Any) -> Callable[[Any], Any]:
    """An option with one value. Click would drop the earlier of two without a word."""

    def last(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            warn(f"{names[0]} is given {len(values)} times, and only the last is used")
        return values[-1] if values else None

    return click.option(*names, multiple=True, callback=last, **settings)


def _several(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, multiple=True, **settings)


@click.command("import")
@click.argument("videos", nargs=-1, required=True, metavar="FOLDER|VIDEO...")
@_several(
    "--actions",
    metavar="LOG",
    help="CSV, TSV, JSON, JSON Lines or Parquet. Repeat it for a log for each player or part.",
)
@_several("--states", metavar="LOG", help="A log of the state. May be repeated likewise.")
@_once("--out", metavar="CAPTURE", help="A new folder, or an earlier import.")
@click.option("--dry-run", is_flag=True, help="Show the first ticks, and write nothing.")
@_once("--format", type=click.Choice(["vpt", "mira", "solaris"]), help="A published dataset's.")
@_once("--fps", type=float, metavar="F", help="Even ticks.  [default: one for each frame]")
@_several(
    "--offset",
    "offsets",
    metavar="TIME",
    help="The log's time at the first frame, in seconds or as the log writes it. "
    "Once, or once for each view.",
)
@_once("--size", type=Pair("x", "320x180"), metavar="WxH", help="Resize the frames.")
@quality_option
@_several(
    "--array",
    "arrays",
    metavar="ROLE=NAME",
    help="In .npz or HDF5: which arrays are the frames, observation, state, action, reward, "
    "terminated, truncated or next observation.",
)
@_once(
    "--timing",
    type=click.Choice(["after", "before"]),
    help="In such arrays: whether a row's action came after its observation, or before it.",
)
@_once("--ticks", type=int, metavar="T", help="Cut the recording into episodes this long.")
@click.option("--join", is_flag=True, help="The videos are consecutive parts, and not views.")
@_once("--views", type=int, metavar="N", help="With --join: the parts are of N views, in turn.")
@_once("--group", metavar="NAME", help="Recordings of one group go to one split.")
@_once("--game", metavar="NAME", help="The game's name. A dataset that mixes games says so.")
@_several(
    "--column",
    "columns",
    metavar="ROLE=NAME",
    help="Which column is the time, frame, sync, agent, entity, event, episode, reward, terminated "
    "or truncated; or, by pattern, which are key, action or state. ROLE= alone says that none is.",
)
@_several("--ignore", metavar="PATTERN", help="Leave columns out, such as 'stats.*' or x,y.")
@_several("--sum", "sums", metavar="PATTERN", help="Add columns up over a tick.")
@_several("--type", "types", metavar="PATTERN=TYPE", help="number, names, keys or vector.")
@_several("--keys", metavar="A,B", help="The keys to keep, pressed or not.")
@_several("--values", metavar="NAME[=A,B]", help="A column holds these names.")
@_once("--empty", type=click.Choice(["zero", "hold"]), help="What an empty number means.")
@_once("--first-frame", type=int, metavar="N", help="The log's number for the first frame.")
@_once("--time-unit", type=click.Choice(["s", "ms", "us", "ns"]), help="Of the log's times.")
@click.option(
    "--unordered", is_flag=True, help="Sort the rows, even if the clock seems to restart."
)
@_once("--decimal", type=click.Choice(["point", "comma"]), help="The log's decimal mark.")
@_once("--separator", metavar="C", help="The character between cells, or 'tab'.")
@_once("--header-line", type=click.IntRange(1, 10_000), metavar="N", help="Counted from 1.")
@_once("--names", metavar="A,B", help="The columns of a log that has no header.")
@_once("--encoding", metavar="NAME", help="Of the log's text, such as shift-jis.")
@_once("--matrix", type=click.Choice(["bt601", "bt709"]), help="Of the video's colours.")
@json_option
def command(
    videos: tuple[str, ...],
    actions: tuple[str, ...],
    states: tuple[str, ...],
    out: str | None,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Turn another project's dataset, or a screen recording and its log, into a capture.

    A FOLDER, or an hf:// address, holds LeRobot, Minari, .npz or HDF5 files, or numbered images
    with a log. Several videos are several views. A log has a row for each frame, or times, or
    key-down and key-up events. With no log, the episodes have no actions. Run the command again to
    finish an interrupted import, or with another recording to add that.

    \b
    Example:
      agora import downloads/pusht --out data/pusht --quality high
      agora import play.mp4 --actions keys.csv --dry-run
      agora import play.mp4 --actions keys.csv --out data/capture --size 320x180 --ticks 600
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    from agora.formats.importing import run_import
    from agora.formats.video_log.config import GROUP_ROLES
    from agora.formats.video_log.run import preview_table
    from agora.store.summary import summarize

    options |= {
        "columns": _assignments("--column", options["columns"], GROUP_ROLES),
        "types": _assignments("--type", options["types"], []),
        "values": _assignments("--values", options["values"], None),
        "arrays": _assignments("--array", options["arrays"], None),
        "keys": ",".join(options["keys"]),
    }
    with working() as progress:
        found = run_import(
            videos, out, (actions, states), options, given_flags(), progress, dry_run
        )
        result = found if isinstance(found, dict) else summarize(found)
    show(result, as_json, preview_table(result) if dry_run else f"{out}: {totals(result)}")


def _assignments(flag: str, texts: tuple[str, ...], lists: list[str] | None) -> dict[str, str]:
    """NAME=VALUE pairs. A repeated name's values add up if it is in `lists`, or that is None."""
    found: dict[str, str] = {}
    for name, sign, value in (text.partition("=") for text in texts):
        adds_up = lists is None or name in lists
        if not sign and lists is not None:
            raise click.BadParameter(f"{name!r} has no = and value", param_hint=flag)
        if found.get(name, value) != value and not adds_up:
            raise click.BadParameter(f"{name!r} is given twice", param_hint=flag)
        found[name] = f"{found[name]},{value}" if found.get(name) and adds_up else value
    return found
