"""`agora build-dataset`"""

from typing import Any

import click

from agora.cli.options import Pair, given_flags, json_option, quality_option, workers_option
from agora.cli.output import show, totals, warn, working


@click.command("build-dataset", context_settings={"show_default": True})
@click.argument("captures", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--out", required=True, metavar="DATASET", help="The folder to build in.")
@click.option("--size", type=Pair("x", "160x120"), metavar="WxH", help="Resize the frames.")
@click.option("--stride", default=1, metavar="K", help="Keep every Kth frame, and all actions.")
@quality_option
@click.option("--draw", is_flag=True, help="Draw the frames from the stored states.")
@click.option("--draw-on-read", is_flag=True, help="Store only states, and draw frames as read.")
@click.option("--val", default=0.1, metavar="F", help="The fraction in the validation split.")
@click.option("--test", default=0.1, metavar="F", help="The fraction in the test split.")
@click.option("--theme", "themes", multiple=True, metavar="NAME", help="Keep only these themes.")
@click.option("--mode", "modes", multiple=True, metavar="MODE", help="Keep only these modes.")
@click.option(
    "--event", "events", multiple=True, metavar="NAME", help="Keep episodes with one of these."
)
@click.option(
    "--where",
    metavar="CONDITION",
    help="Keep only such episodes: by length, return, events.NAME, metadata.KEY, end, split or id.",
)
@click.option(
    "--episode",
    "episodes",
    multiple=True,
    metavar="WHICH",
    help="Add only these: ids, positions or ranges, as in 0-9,15; or @FILE with one a line.",
)
@click.option("--skip", multiple=True, metavar="WHICH", help="Leave these episodes out.")
@workers_option
@click.option("--scheduler", metavar="DASK", help="Build on the Dask cluster at this address.")
@json_option
def command(
    captures: tuple[str, ...],
    out: str,
    episodes: tuple[str, ...],
    skip: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Turn captures, or other datasets, into shards with splits, statistics and a card.

    Splits go by map, or for another game by each episode's group. A dataset's episodes keep
    theirs, unless --val or --test is given. Run it again to finish an
    interrupted build, or to add new episodes.

    \b
    Examples:
      agora build-dataset data/capture --out data/dataset
      agora build-dataset data/states --draw --size 160x120 --out data/small
      agora build-dataset data/capture --episode 0-9 --skip 3 --out data/few
      agora build-dataset data/dataset --where "length > 100 and return > 0" --out data/good
    """
    from agora.dataset.build import build_dataset
    from agora.dataset.config import DatasetConfig
    from agora.store.summary import dataset_warnings, summarize

    if settings["draw"] and settings["draw_on_read"]:
        raise click.UsageError("--draw stores the frames and --draw-on-read does not: give one")
    with working() as progress:
        config = DatasetConfig(**settings, resplit=bool({"val", "test"} & given_flags().keys()))
        data = build_dataset(
            captures, out, config, workers, progress, scheduler, episodes=episodes, skip=skip
        )
        summary = summarize(data)
    for message in dataset_warnings(summary, data.adapter):
        warn(message)
    splits = ", ".join(f"{name} {split['episodes']:,}" for name, split in summary["splits"].items())
    show(summary, as_json, f"{out}: {totals(summary)} ({splits})")
