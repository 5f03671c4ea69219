"""`agora capture`"""

from typing import Any

import click

from agora.cli.options import (
    Pair,
    json_option,
    makers_for,
    sampling_steps_option,
    themes_option,
    workers_option,
)
from agora.cli.output import show, totals, working


@click.command("capture", context_settings={"show_default": True})
@click.argument("out")
@click.option("--episodes", default=24, metavar="N", help="How many the capture should hold.")
@click.option("--ticks", default=600, metavar="T", help="An episode's length at most; 30 a second.")
@click.option("--views", default=4, metavar="V", help="Views to draw: of the first V of 20 slots.")
@themes_option
@click.option(
    "--mode",
    "modes",
    multiple=True,
    metavar="MODE",
    help="coop, boss, deathmatch or skirmish; repeat for several.  [default: a mix]",
)
@click.option("--teams", type=Pair(",", "5,5"), default="5,5", metavar="A,B", help="In a skirmish.")
@click.option("--seed", default=0, metavar="S", help="Decides every map and action.")
@click.option("--no-frames", is_flag=True, help="Record state only.")
@click.option("--forks", default=1, metavar="K", help="Every K episodes continue one saved state.")
@click.option("--policy", metavar="P", help="package.module:factory, to play in place of bots.")
@click.option("--sim", metavar="S", help="A run's folder or package.module:factory, as the world.")
@click.option("--renderer", metavar="R", help="The same, to draw the frames.")
@sampling_steps_option
@workers_option
@json_option
def command(
    out: str,
    no_frames: bool,
    policy: str | None,
    sim: str | None,
    renderer: str | None,
    sampling_steps: int | None,
    workers: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Record episodes of play into the folder OUT.

    Run it again to finish an interrupted capture, or with a higher --episodes to extend one.

    \b
    Example:
      agora capture data/capture --episodes 24
    """
    from agora.capture.config import CaptureConfig
    from agora.capture.run import capture
    from agora.store.summary import summarize

    with working() as progress:
        settings |= makers_for(sim, renderer, policy, sampling_steps=sampling_steps)
        config = CaptureConfig(frames=not no_frames, **settings)
        summary = summarize(capture(out, config, workers, progress))
    show(summary, as_json, f"{out}: {totals(summary)}")
