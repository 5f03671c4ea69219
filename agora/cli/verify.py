"""`agora verify`"""

import dataclasses
import sys

import click

from agora.cli.options import json_option
from agora.cli.output import show, working


@click.command("verify")
@click.argument("path")
@click.option("--replay", is_flag=True, help="Rerun the actions; compare every state and frame.")
@json_option
def command(path: str, replay: bool, as_json: bool) -> None:
    """Check the size and checksum of every file at PATH, and name each damaged episode.

    \b
    Example:
      agora verify data/capture --replay
    """
    from agora.capture.replay import replay_episode
    from agora.store.verify import verify

    with working() as progress:
        report = verify(path, replay_episode if replay else None, progress)
    if report.problems:
        verdict = f"{len(report.damaged):,} of {report.episodes:,} episodes are damaged"
        verdict = verdict if report.damaged else "damaged"
    else:
        verdict = f"all {report.episodes:,} episodes are intact"
    if replay:
        verdict += f"; {report.replayed:,} replayed exactly, {len(report.skipped):,} skipped"
    lines = [
        *(f"Skipped {line}" for line in report.skipped),
        *report.problems,
        f"{path}: {verdict}",
    ]
    show({"ok": not report.problems, **dataclasses.asdict(report)}, as_json, "\n".join(lines))
    if report.problems:
        sys.exit(1)
