"""`agora demo`"""

import re
from pathlib import Path

import click

from agora.base.errors import AgoraError, needing_extra
from agora.cli import serve
from agora.cli.options import env_arguments_option, environment_for, json_option
from agora.cli.output import show, working

DEFAULT = click.core.ParameterSource.DEFAULT


@click.command("demo", context_settings={"show_default": True})
@click.argument("folder", metavar="[DIR]", default="data/demo", type=click.Path(path_type=Path))
@click.option("--env", metavar="ID", help="Learn this game, named as for capture --env.")
@env_arguments_option
@click.option(
    "--preset",
    type=click.Choice(["cells", "flow-tiny", "flow-small"]),
    help="With --env. By default cells, or for ViZDoom the flow that suits this machine.",
)
@click.option("--minutes", default=6.0, metavar="M", help="Of training; 11 for cells, 40 for flow.")
@click.option("--no-serve", is_flag=True, help="Stop once the report is written.")
@click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), metavar="P", help="0 takes any free one."
)
@json_option
@click.pass_context
def command(
    context: click.Context,
    folder: Path,
    env: str | None,
    env_arguments: tuple[str, ...],
    preset: str | None,
    minutes: float,
    no_serve: bool,
    port: int,
    as_json: bool,
) -> None:
    """Capture, build, train and score in DIR (data/demo, or data/demo-ID), then serve the result.

    Run again, it skips what is done; a higher --minutes trains further.

    \b
    Example:
      agora demo --minutes 10
      agora demo --env ALE/Pong-v5
    """
    if (env_arguments or preset) and env is None:
        raise AgoraError(f"{'--preset' if preset else '--env-arg'} needs --env")
    left_out = [n for n in context.params if context.get_parameter_source(n) == DEFAULT]
    if env and "folder" in left_out:
        folder = folder.with_name(re.sub(r"[^\w-]+", "-", f"demo-{env}"))
    with needing_extra("train"):
        from agora.runtime.demo import DemoConfig, run_demo
        from agora.runtime.evaluation.report import as_text

    if not no_serve:
        with needing_extra("serve"):
            from agora.runtime.serve.guards import listen

        listen("127.0.0.1", port).close()  # a port in use is better known now than after training
    with working() as progress:
        if env is None:
            result = run_demo(folder, DemoConfig(minutes=minutes), progress)
        else:
            game = environment_for(env, env_arguments)
            from agora.runtime.game_demo import run_game_demo

            given = None if "minutes" in left_out else minutes
            result = run_game_demo(folder, *game, given, progress, preset)
    text = f"{as_text(result['scores'])}\nThe report is {result['report']}"
    if no_serve:
        show(result, as_json, text)
        return
    # With --json, the one object on stdout is the server's.
    click.echo(text, err=as_json)
    models = {name: result[name] for name in ("sim", "renderer") if name in result}
    context.invoke(serve.command, **models, port=port, as_json=as_json, themes=(), presets=())
