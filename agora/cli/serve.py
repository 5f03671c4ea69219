"""`agora serve`"""

import json
import sys
from typing import Any

import click
from click.core import ParameterSource

from agora.base.errors import AgoraError, needing_extra
from agora.cli.options import (
    ai_option,
    factories_for,
    json_option,
    presets_option,
    sampling_steps_option,
    themes_option,
)
from agora.cli.output import working

_OWN_GAME_ONLY = {
    "sim": "--sim: the renderer alone decides what happens",
    "mode": "--mode: the modes are those of agora's own game",
    "themes": "--theme: the themes are those of agora's own game",
    "ai": "--ai: the AI characters are those of agora's own game",
    "record": "--record: only play of agora's own game can be recorded",
}


@click.command("serve", context_settings={"show_default": True})
@click.option("--sim", metavar="S", help="A run's folder or package.module:factory, as the world.")
@click.option("--renderer", metavar="R", help="The same, to draw the views.")
@click.option("--learned", is_flag=True, help="The shipped models, for whichever is left out.")
@presets_option
@sampling_steps_option
@click.option(
    "--devices",
    metavar="A,B",
    help="Spread a flow renderer's views over these, as in cuda:0,cuda:1.",
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="KEY=ACTION",
    help="For a model of another game: change its key map, as in space=FIRE. Repeat for several.",
)
@click.option("--mode", default="coop", metavar="MODE", help="coop, boss, deathmatch or skirmish.")
@themes_option
@ai_option
@click.option("--seed", default=0, metavar="S", help="Decides the maps, or the first opening.")
@click.option("--host", default="127.0.0.1", metavar="H", help="Any but loopback needs a token.")
@click.option("--port", default=8000, metavar="P", help="0 takes any free one.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Another name by which browsers reach the server. It also turns on the token.",
)
@click.option(
    "--ice-server",
    "ice_servers",
    multiple=True,
    metavar="URL",
    help="stun:HOST:PORT or turn:USER:PASSWORD@HOST:PORT.  [default: none]",
)
@click.option("--record", metavar="CAPTURE", help="Add people's play to this capture.")
@json_option
def command(
    sim: str | None,
    renderer: str | None,
    sampling_steps: int | None,
    presets: tuple[str, ...],
    devices: str | None,
    keys: tuple[str, ...],
    as_json: bool,
    learned: bool = False,
    **settings: Any,
) -> None:
    """Run one world for up to four people in browsers, until Ctrl-C.

    The engine plays whichever of --sim and --renderer is left out. A renderer that was
    trained on another game is played alone, with keys for that game's actions.

    \b
    Examples:
      agora serve --learned
      agora serve --sim runs/sim --renderer runs/layers
    """
    from agora.runtime.serve.config import ServeConfig
    from agora.runtime.serve.other.game import read_game
    from agora.world.state import PLAYERS

    with needing_extra("serve"):
        from agora.runtime.serve.server import serve

    if learned:
        sim, renderer = sim or "dungeon-sim", renderer or "dungeon-layers"
    places = [] if devices is None else [name.strip() for name in devices.split(",")]
    if not all(places) or len(places) > PLAYERS:
        wanted = f"1 to {PLAYERS} devices (at most one a view), such as cuda:0,cuda:1"
        raise click.BadParameter(f"{devices!r} is not {wanted}", param_hint="'--devices'")
    stdout, context = sys.stdout, click.get_current_context()
    with working() as progress:
        settings["other"] = other = None if renderer is None else read_game(renderer, keys)
        if keys and not other:
            raise AgoraError("--key needs --renderer with a run that was trained on another game")
        for name, reason in _OWN_GAME_ONLY.items():
            if other and context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
                raise AgoraError(f"{renderer} is a model of another game, so leave out {reason}")
        settings |= factories_for(
            sim, renderer, sampling_steps=sampling_steps, devices=places, presets=presets
        )
        config = ServeConfig(**settings)
        parts = {"sim": config.world.description, "renderer": config.renderer.description}
        playing = "Simulation: {sim}. Renderer: {renderer}.".format(**parts)
        facts: dict[str, Any] = {"mode": config.mode, **parts}
        if other:
            playing = f"Renderer: {parts['renderer']}, a model of another game."
            facts |= {"mode": None, "sim": None, "keys": other.keys.report()["keys"]}

        def ready(link: str) -> None:
            progress.note(f"{playing} Ctrl-C stops.")
            result = json.dumps({"url": link, **facts})
            click.echo(result if as_json else f"Play at {link}", stdout)

        serve(config, ready, progress)
