"""The public names, arguments and flags, one a line.

After adding to them, record it: `python -m tests.released.surface`. That never removes a line.
"""

import inspect
from pathlib import Path

import click

import agora
from agora.capture.recorder import RecordedEpisode
from agora.cli import main
from agora.store.collection import Data
from agora.store.episode import Episode

RECORDED = Path(__file__).with_name("surface.txt")
DOCUMENTED = {
    Data: "split split_digest digest has_scenes has_frames state_columns statistics",
    Episode: "views has_frames size frame_count frames indices palette stream action_array "
    "action_columns scene wall_grids actions states events table map restore trajectories",
}
"""Their other members are not public."""


def surface():
    lines = set(_command(main, "agora"))
    for name in agora.__all__:
        value = getattr(agora, name)
        lines |= {*_callable(value, name), *(_members(value) if inspect.isclass(value) else ())}
    for kind in (RecordedEpisode, *DOCUMENTED):
        lines |= set(_members(kind))
    return lines


def _command(command, name):
    yield name
    for option in command.params:
        default = option.default if isinstance(option.default, str | int | float) else None
        flags = option.opts + option.secondary_opts
        for flag in flags if not getattr(option, "hidden", False) else ():
            yield f"{name} {flag}" + (f" = {default!r}" if default else "")
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _command(command.get_command(context, child), f"{name} {child}")


def _members(kind):
    names = DOCUMENTED.get(kind, "").split() or [name for name in vars(kind) if name[0] != "_"]
    for name in names:
        yield from _callable(getattr(kind, name), f"{kind.__name__}.{name}")


def _callable(value, name):
    yield name
    if inspect.isclass(value):
        value = None if getattr(value, "_is_protocol", False) else value.__init__
    if not inspect.isfunction(value):
        return
    arguments = [one for one in inspect.signature(value).parameters.values() if one.name != "self"]
    for place, one in enumerate(arguments):
        where = "*" if one.kind == one.KEYWORD_ONLY else place
        default = "" if one.default is one.empty else f" = {one.default!r}"
        yield f"{name}({where}: {one.name}{default})"


if __name__ == "__main__":
    earlier = set(RECORDED.read_text().splitlines()) if RECORDED.exists() else set()
    RECORDED.write_text("".join(f"{line}\n" for line in sorted(earlier | surface())))
