"""From a dataset and a preset's name to a trained run."""

import contextlib
from dataclasses import asdict, replace

import torch

from agora.adapters.opening import open_data
from agora.base.cores import allowed_cores
from agora.base.devices import warn_of_idle_gpu
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.progress import SILENT, Progress
from agora.models.learner import Learner, cpu_has_bfloat16
from agora.models.saved import SavedRun
from agora.models.settings import described
from agora.runtime.old_names import add_old_keys
from agora.runtime.runs import LAYOUTS, OPENINGS, RUN_VERSION, TRAINING, run_at, save_arrays
from agora.runtime.training.checkpoints import RunDirectory
from agora.runtime.training.config import ModelPlan, TrainConfig, plan_model
from agora.runtime.training.hardware import Hardware, choose_hardware
from agora.runtime.training.loop import fit
from agora.runtime.training.provenance import record_episodes
from agora.runtime.training.ranks import SINGLE_PROCESS, Ranks
from agora.runtime.training.trainer import Trainer
from agora.store.collection import Data
from agora.store.files.folders import Folder, Location
from agora.store.schema import HEADER
from agora.store.summary import lossy_note

MOST_READERS = 8
"""Threads that read for one GPU. More would keep the interpreter from the one that drives it."""
_OPENED = {"renderer": "frames", "sim": "tables"}


def dry_run(config: TrainConfig, dataset: "Location | None" = None) -> Json:
    """What would be trained, fitted to the dataset if there is one yet. Nothing is written."""
    is_there = dataset is not None and (config.backbone or Folder.at(dataset).exists(HEADER))
    plan = plan_model(config, open_data(dataset) if dataset and is_there else None)
    result = {"preset": plan.preset, "parameters": _build(plan, meta=True).parameter_count()}
    result |= {"steps": 0, "model": asdict(plan.model), "settings": described(plan.model)}
    add_old_keys(result)
    return result


def _build(plan: ModelPlan, meta: bool) -> Learner:
    """On the meta device, weights take no memory."""
    kind = plan.recipe.learner
    try:
        with torch.device("meta") if meta and not kind.foreign else contextlib.nullcontext():
            return kind(plan.model)
    except (RuntimeError, ValueError, ArithmeticError) as error:
        why = str(error).partition("\n")[0]
        raise AgoraError(f"{plan.preset} cannot be built with these settings: {why}") from None


def _start_from(learner: Learner, source: SavedRun, progress: Progress) -> list[str]:
    fresh = learner.start_from(source.weights)
    if fresh and set(fresh) == set(learner.export()):
        raise AgoraError(f"no tensor of {source.name} fits this model: leave out --init-from")
    afresh = f"These do not fit, and start afresh: {', '.join(fresh)}."
    progress.note(f"Starting from {source.name}. {afresh if fresh else 'Every tensor fits.'}")
    return fresh


def train(
    dataset: Location,
    out: Location,
    config: TrainConfig,
    progress: Progress = SILENT,
    ranks: Ranks = SINGLE_PROCESS,
) -> Json:
    """Train into the folder or URL `out`, or go on with the run that is there."""
    data, folder = open_data(dataset), Folder.at(out)
    plan = plan_model(config, data, folder)
    recipe, model, source = plan.recipe, plan.model, plan.source
    if ranks.world_size > 1 and not recipe.learner.has_gradients:
        raise AgoraError(f"the {plan.preset} preset trains in one process: start without torchrun")
    progress = progress if ranks.is_main else SILENT
    datasets = [one.data for one in plan.mixture] or [data]
    for one in datasets:
        one.need_split("train")
    if not (validate := not data.lacks_split("val")):
        progress.note(f"The val split is absent from {data.root}, so nothing is validated.")
    if data.lossy:
        progress.note(lossy_note(data.lossy))
    if plan.mixture:
        loader = recipe.mixture(plan.mixture, model, config.seed)
    else:
        loader = recipe.loader(data, model, config.seed)
    hardware = choose_hardware(config.device, recipe.learner.cpu_only, ranks)
    if recipe.learner.cpu_bfloat16 and hardware.device.type == "cpu":
        hardware = replace(hardware, bfloat16=cpu_has_bfloat16())
    threads, readers = share_cores(hardware)
    torch.set_num_threads(config.threads or threads)
    readers = 0 if loader.prefetches else config.readers or readers
    description: Json = {
        "kind": config.kind,
        "format_version": RUN_VERSION,
        "preset": plan.preset,
        "model": asdict(model),
        "tokens": LAYOUTS[config.kind] if loader.reads_tokens else None,
        "game": {
            "own": data.has_stream("scene"),
            "rate": data.rate,
            "action_space": data.schema["action_space"],
            "action_names": data.schema.get("action_names", {}),
        },
        "seed": config.seed,
        "dataset": data.digest,
        **({"init_from": plan.origin} if plan.origin else {}),
    }
    if plan.mixture:
        description["mixture"] = [x._asdict() | {"data": x.data.digest} for x in plan.mixture]
    shard = getattr(model, "sharded", False) if config.shard is None else config.shard
    scaling, facts = replace(config, shard=shard), dict[str, list[str]]()
    # Before the folder is claimed, so that a model that cannot be built leaves nothing behind.
    torch.manual_seed(config.seed)
    learner = _build(plan, meta=not ranks.is_main)
    if shard and ranks.world_size > 1 and learner.unshardable:
        raise AgoraError(f"{learner.unshardable} cannot be trained sharded: give --no-shard")
    if ranks.is_main:
        if not folder.exists(TRAINING):
            if source:
                facts["fresh_tensors"] = _start_from(learner, source, progress)
            learner.load_state_dict(loader.fitted_weights(), strict=False)
        learner.load_state_dict(plan.backbone_weights, strict=False)
        for remark in loader.remarks():
            progress.note(remark)
    run = RunDirectory(folder, description, progress)
    with contextlib.ExitStack() as stack:
        if ranks.is_main:
            stack.enter_context(run.claimed())
            record_episodes(run, datasets, run_at(config.init_from) if config.init_from else None)
            if config.kind in _OPENED and (openings := loader.openings()) is not None:
                save_arrays(run.local / OPENINGS, {_OPENED[config.kind]: openings}, _recorded(data))
        parameters = learner.parameter_count()
        split = ", sharded" if scaling.shard and ranks.world_size > 1 else ""
        progress.note(f"{plan.preset}: {parameters:,} parameters, on {hardware}{split}.")
        warn_of_idle_gpu(plan.preset, hardware.device.type, not recipe.learner.cpu_only)
        ranks.barrier()
        try:
            trainer = Trainer(learner, hardware, scaling, config.seed)
            state = fit(run, trainer, loader, config, readers, progress, validate)
        except torch.OutOfMemoryError:
            raise AgoraError(
                f"{hardware.device} ran out of memory with batches of {model.batch}: try "
                "--checkpoint-activations, more GPUs with --shard, or a new run with a smaller "
                "--batch and a larger --accumulate"
            ) from None
    result = {"preset": plan.preset, "parameters": parameters, "ranks": ranks.world_size}
    return result | facts | loader.facts() | asdict(state)


def _recorded(data: Data) -> Json:
    """What `agora.make` needs to give the game's own agents and spaces."""
    counted = data.statistics.get("actions", {})  # The dungeon's statistics have none.
    seen = [counted[name] for name in data.schema["action_space"] if name in counted]
    return {
        "spaces": data.schema.get("gymnasium", {}),
        "agents": list(data.schema.get("agents") or data[data.positions("train")[0]].agents),
        "ranges": [(one["min"], one["max"]) for one in seen],
    }


def share_cores(hardware: Hardware) -> tuple[int, int]:
    """This rank's threads for computing, and for reading batches."""
    # One core is left to the other job: torch's threads spin while they wait for one that has none.
    spare = max(allowed_cores() // hardware.ranks.local_world_size - 1, 1)
    if hardware.device.type == "cpu":
        return spare, 1 + spare // 8
    return 1, min(spare, MOST_READERS)
