"""`agora train`"""

from typing import Any

import click

from agora.cli.options import json_option
from agora.cli.output import show, working
from agora.errors import needing_extra


@click.command("train")
@click.argument("kind", type=click.Choice(["sim", "renderer"]))
@click.argument("dataset")
@click.option("--out", metavar="RUN", help="The run's folder.")
@click.option("--preset", metavar="NAME", help="sim: small (default) or base. renderer: layers.")
@click.option(
    "--minutes", type=float, metavar="M", help="In all, over every resume.  [default: 10]"
)
@click.option("--steps", type=int, metavar="N", help="In all, in place of --minutes.")
@click.option("--seed", default=0, metavar="S", help="Decides the first weights and the batches.")
@click.option("--device", metavar="D", help="Such as cpu or cuda:1.  [default: a GPU if present]")
@click.option("--threads", type=int, metavar="T", help="CPU threads.  [default: cores - 1]")
@click.option("--dry-run", is_flag=True, help="Print the parameters without allocating them.")
@json_option
def command(dataset: str, out: str | None, dry_run: bool, as_json: bool, **settings: Any) -> None:
    """Train the simulation model or a renderer on DATASET.

    Ctrl-C saves. The same command resumes, and a larger budget extends the run.

    \b
    Example:
      agora train sim data/dataset --out runs/sim --minutes 10
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    with needing_extra("train"):
        from agora.runtime.training import train

    config = train.TrainConfig(**settings)
    if out is None or dry_run:
        result = train.dry_run(config)
        details = [f"{name} {value}" for name, value in result["model"].items()]
    else:
        with working() as progress:
            result = train.train(dataset, out, config, progress)
        details = [f"{result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes, in {out}"]
        details += [
            f"validation {name} {value:.4g}" for name, value in result["validation"].items()
        ]
    heading = f"{result['preset']}: {result['parameters']:,} parameters"
    show(result, as_json, "\n  ".join([heading, *details]))
