"""Options that several commands share."""

import os
from typing import TYPE_CHECKING, Any

import click

from agora.errors import AgoraError

if TYPE_CHECKING:
    from agora.capture.plugins import Maker

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
themes_option = click.option(
    "--theme",
    "themes",
    multiple=True,
    metavar="NAME",
    help="cave, crypt, dungeon, jail, sewer or tomb; repeat for several.  [default: all in turn]",
)
workers_option = click.option(
    "--workers", type=int, metavar="W", help="How many work at once.  [default: all allowed cores]"
)


class Pair(click.ParamType):
    """Two whole numbers, such as 160x120 or 5,5."""

    name = "pair"

    def __init__(self, separator: str, example: str) -> None:
        self.separator, self.example = separator, example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            first, second = map(int, value.lower().split(self.separator))
        except ValueError:
            self.fail(f"{value!r} is not two whole numbers such as {self.example}", param, ctx)
        return first, second


def makers_for(
    sim: str | None, renderer: str | None, policy: str | None = None
) -> dict[str, "Maker"]:
    """The parts that were given, under the names that configs have for them."""
    parts = {
        "world": ("--sim", sim),
        "renderer": ("--renderer", renderer),
        "policy": ("--policy", policy),
    }
    return {
        name: maker_for(option, spec) for name, (option, spec) in parts.items() if spec is not None
    }


def maker_for(option: str, spec: str) -> "Maker":
    """What --sim, --renderer or --policy names: `package.module:factory`, or a run's folder."""
    from agora.capture.plugins import Maker, is_plugin, plugin

    if is_plugin(spec) and not os.path.isdir(spec):
        return plugin(spec)
    if option == "--policy":
        raise AgoraError(f"--policy takes package.module:factory, not {spec!r}")
    if not os.path.isdir(spec) and "://" not in spec:
        raise AgoraError(f"{option} {spec!r} is neither a run's folder nor package.module:factory")
    from agora.runtime.loading import renderer_factory, world_factory

    return Maker(*(world_factory if option == "--sim" else renderer_factory)(spec))
