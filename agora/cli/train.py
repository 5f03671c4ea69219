"""`agora train`"""

import copy
import json
from typing import Any

import click

from agora.base.errors import needing_extra
from agora.cli.options import (
    env_arguments_option,
    environment_for,
    factories_for,
    game_option,
    json_option,
    presets_option,
)
from agora.cli.output import show, working
from agora.models.registry import OTHER_GAMES, presets_of

KINDS = {
    "sim": "Train the simulation model.",
    "renderer": "Train a renderer.",
    "decoder": "Train an action decoder.",
}
_ONLY_FOR = {"flow": "renderer", "decoder": "decoder"}
"""The kind of model, by the word that begins a flag's help."""

set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change a setting, such as learning_rate; repeat for several. --dry-run lists them.",
)


@click.group("train")
def command() -> None:
    """Train a model on a dataset, or agents by playing.

    Ctrl-C saves. The same command resumes, and a larger budget extends the run.

    \b
    Example:
      agora train sim data/dataset --out runs/sim --minutes 10
      agora train agents --out runs/agents --minutes 10
    """


@click.command()
@click.argument("dataset")
@click.argument("more_datasets", nargs=-1, metavar="[DATASET]...")
@click.option("--out", metavar="RUN", help="The run's folder, or a URL such as s3://bucket/run.")
@click.option("--preset", metavar="NAME")
@set_option
@click.option(
    "--init-from", metavar="RUN", help="Fine-tune this run, with its preset and settings."
)
@click.option(
    "--minutes", type=float, metavar="M", help="In all, over every resume.  [default: 10]"
)
@click.option("--steps", type=int, metavar="N", help="In all, in place of --minutes.")
@click.option("--seed", default=0, metavar="S", help="Of the initial weights and the batches.")
@click.option("--batch", type=int, metavar="N", help="On each rank.  [default: the preset's]")
@click.option(
    "--history-dropout",
    type=float,
    metavar="F",
    help="flow: the share of clips that lose their history.  [default: 0.8, or 0.05 with actions]",
)
@click.option(
    "--reads",
    type=click.Choice(["scene", "actions"]),
    help="flow: what it is conditioned on.  [default: scene, or actions for another game]",
)
@click.option(
    "--weight",
    "weights",
    type=float,
    multiple=True,
    metavar="W",
    help="flow: once for each dataset, its share of the batches.  [default: equal]",
)
@click.option(
    "--hide-actions",
    multiple=True,
    metavar="DATASET",
    help="flow: learn this one of the datasets as video alone. May be repeated.",
)
@click.option(
    "--labels", type=int, metavar="N", help="decoder: use only N consecutive steps.  [default: all]"
)
@click.option("--backbone", metavar="RUN", help="decoder: the frozen flow model that it reads.")
@click.option("--untrained-backbone", is_flag=True, help="decoder: random weights, as a baseline.")
@click.option("--device", metavar="D", help="Such as cpu or cuda:1.  [default: a GPU if present]")
@click.option("--threads", type=int, metavar="T", help="CPU threads.  [default: cores - 1]")
@click.option(
    "--readers", type=int, metavar="T", help="flow: threads that read clips.  [default: by cores]"
)
@click.option("--accumulate", default=1, metavar="N", help="Gradient accumulation steps.")
@click.option(
    "--shard/--no-shard",
    default=None,
    help="flow: FSDP over torchrun's ranks, in place of DDP.  [default: only flow-full]",
)
@click.option("--compile", is_flag=True, help="flow: torch.compile the transformer's blocks.")
@click.option(
    "--checkpoint-activations", is_flag=True, help="flow: recompute blocks, to save memory."
)
@click.option("--dry-run", is_flag=True, help="Print the settings and the size, and train nothing.")
@json_option
def model(dataset: str, out: str | None, dry_run: bool, as_json: bool, **settings: Any) -> None:
    """Train the simulation model, a renderer or an action decoder on DATASET.

    A flow renderer can learn from several games at once, and then plays the first.
    Ctrl-C saves. The same command resumes, and a larger budget extends the run.

    \b
    Example:
      agora train sim data/dataset --out runs/sim --minutes 10
      torchrun --standalone --nproc-per-node 8 -m agora train renderer \\
        data/dataset --out runs/flow --preset flow-full --compile
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    with needing_extra("train"):
        from agora.runtime.training import train
        from agora.runtime.training.config import TrainConfig
        from agora.runtime.training.ranks import process_group

    with process_group() as ranks:
        config = TrainConfig(kind=str(click.get_current_context().info_name), **settings)
        if out is None or dry_run:
            result = train.dry_run(config, dataset)
            details = _listed(result["settings"])
        else:
            with working() as progress:
                result = train.train(dataset, out, config, progress, ranks)
            details = [
                f"{result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes, in {out}",
                f"{result['data_wait']:.1%} of the time spent waiting for data",
                *(f"validation {name} {value:.4g}" for name, value in result["validation"].items()),
            ]
    if ranks.is_main:
        heading = f"{result['preset']}: {result['parameters']:,} parameters"
        show(result, as_json, "\n  ".join([heading, *details]))


def _listed(settings: dict[str, Any]) -> list[str]:
    shown = {name: f"{name}={json.dumps(one['value'])}" for name, one in settings.items()}
    width = max(map(len, shown.values()))
    return [f"{shown[name]:{width}}  {one['meaning']}" for name, one in settings.items()]


def _model_command(kind: str) -> click.Command:
    """Its help leaves out the other kinds' flags. Given anyway, they are refused by name."""
    result, presets = copy.deepcopy(model), list(presets_of(kind))
    result.name, result.short_help = kind, KINDS[kind]
    own = ", or your package.module:factory" * (kind != "decoder")
    for option in result.params:
        if isinstance(option, click.Option):
            option.hidden = _ONLY_FOR.get((option.help or "").partition(":")[0], kind) != kind
            if option.name == "preset":
                default = presets[0]
                default += f", or {OTHER_GAMES[kind]} for another game" if own else ""
                option.help = f"{', '.join(presets)}{own}.  [default: {default}]"
    return result


for _kind in KINDS:
    command.add_command(_model_command(_kind))


@command.command("agents", short_help="Train the monster and companion policies.")
@click.option("--out", metavar="RUN", help="The run's folder, on a disk.")
@set_option
@click.option("--dry-run", is_flag=True, help="Print PPO's settings, and train nothing.")
@click.option("--sim", metavar="S", help="A run's folder or package.module:factory, as the world.")
@click.option(
    "--minutes", type=float, metavar="M", help="Of PPO, over every resume.  [default: 10]"
)
@click.option("--steps", type=int, metavar="N", help="Updates of PPO, in place of --minutes.")
@click.option("--seed", default=0, metavar="S", help="Decides the first weights and the trials.")
@click.option(
    "--worlds", type=int, metavar="N", help="Played at once.  [default: 512, or 64 with --sim]"
)
@click.option("--from-shipped", is_flag=True, help="Begin with the shipped weights.")
@click.option(
    "--trials", default=600, metavar="N", help="Of each kind, for the scores.  [default: 600]"
)
@json_option
def agents(out: str | None, sim: str | None, dry_run: bool, as_json: bool, **settings: Any) -> None:
    """Train the monster and companion policies: PPO, then a supervised stage.

    Ctrl-C saves. The same command resumes, and a larger budget extends the run.

    \b
    Example:
      agora train agents --out runs/agents --minutes 10
      agora train agents --out runs/dreamt --sim runs/sim --from-shipped
    """
    with needing_extra("train"):
        from agora.models.settings import described
        from agora.rl.agents.evaluate import as_table
        from agora.rl.agents.train import AgentsConfig, train_agents

    if dry_run:
        listed = described(AgentsConfig(**settings).ppo)
        show({"preset": "agents", "settings": listed}, as_json, "\n".join(_listed(listed)))
        return
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    with working() as progress:
        settings |= factories_for(sim, None)
        result = train_agents(out, AgentsConfig(**settings), progress)
    stages = {f"{name} the supervised stage": result[name] for name in ("before", "after")}
    lines = [
        f"{result['version']}: {result['parameters']:,} parameters",
        f"  {result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes, in {out}",
        f"  {result['decisions']:,} decisions, {result['decisions_per_second']:,.0f} a second",
        "  {monster:,} examples for the monster, {companion:,} for the companion".format(
            **result["examples"]
        ),
    ]
    show(result, as_json, "\n".join([*lines, as_table(stages)]))


@command.command("policy", short_help="Train a player of a real or a learned game.")
@game_option
@env_arguments_option
@presets_option
@click.option("--out", metavar="RUN", help="The run's folder, on a disk.")
@set_option
@click.option("--dry-run", is_flag=True, help="Print the settings, and train nothing.")
@click.option(
    "--minutes", type=float, metavar="M", help="In all, over every resume.  [default: 10]"
)
@click.option("--steps", type=int, metavar="N", help="Of the game, in place of --minutes.")
@click.option("--seed", default=0, metavar="S", help="Decides the first weights and the episodes.")
@json_option
def policy(
    env: str | None,
    env_arguments: tuple[str, ...],
    presets: tuple[str, ...],
    out: str | None,
    dry_run: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a policy by PPO, on a game's pictures if it observes them, or else on its vectors.

    Ctrl-C saves. The same command resumes, and a larger budget extends the run.

    \b
    Example:
      agora train policy --env runs/breakout --out runs/player --minutes 20
      agora train policy --env CartPole-v1 --out runs/pole --steps 100000
    """
    with needing_extra("train"), needing_extra("envs"):
        from agora.capture.environments.making import EnvFactory
        from agora.models.settings import described
        from agora.rl.policy.train import PolicyConfig, train_policy

    config = PolicyConfig(**settings)
    if dry_run:
        listed = described(config.ppo)
        show({"preset": "ppo", "settings": listed}, as_json, "\n".join(_listed(listed)))
        return
    if env is None or out is None:
        raise click.UsageError(f"Missing option '{'--out' if env else '--env'}'.")
    with working() as progress:
        game = EnvFactory(*environment_for(env, env_arguments, presets))
        result = train_policy(game, out, config, progress)
    lines = [
        f"ppo: {result['parameters']:,} parameters, reading {result['reads']}",
        f"{result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes, in {out}",
    ]
    if result["mean_return"] is not None:
        lines.append(f"mean return {result['mean_return']:.4g}, in its latest episodes")
    show(result, as_json, "\n  ".join(lines))
