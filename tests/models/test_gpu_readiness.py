"""What would fail or stall on a GPU, and can be seen without one."""

import contextlib
import glob

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import agora
from agora.base.errors import AgoraWarning
from agora.models.flow.causal.exemplars import MOTIONS
from agora.models.flow.inference import network_for, renderer_for
from agora.models.flow.network import Conditioning
from agora.runtime.training.config import TrainConfig, plan_model
from tests.commands import invoke

FLOW = "width=16", "heads=2", "depth=2", "batch=2", "channels=4", "cell=20"
MODELS = {
    "small": ("state_dataset_path", "sim", "small", "depth=1"),
    "plain": ("state_dataset_path", "sim", "plain", "depth=1"),
    "dynamics": ("other_dataset_path", "sim", "dynamics"),
    "cells": ("other_dataset_path", "renderer", "cells"),
    "flow, two frames": ("small_dataset_path", "renderer", "flow-small", *FLOW, "patches=12"),
    "flow, two frames, actions": ("other_dataset_path", "renderer", "flow-tiny", *FLOW, "causal=0"),
    "flow, crops": ("dataset_path", "renderer", "flow-tiny", *FLOW),
    "flow, actions": ("other_dataset_path", "renderer", "flow-tiny", *FLOW, "own_rollouts=1"),
    "flow, exemplars": ("panorama_path", "renderer", "flow-tiny", *FLOW, "inverse_dynamics=1"),
}
FLOWS = [name for name in MODELS if name.startswith("flow")]


@pytest.fixture
def model(request):
    dataset, kind, preset, *settings = MODELS[request.param]
    data = agora.open(request.getfixturevalue(dataset))
    plan = plan_model(TrainConfig(kind=kind, preset=preset, settings=tuple(settings)), data)
    loader, learner = plan.recipe.loader(data, plan.model, 0), plan.recipe.learner(plan.model)
    learner.load_state_dict(loader.fitted_weights(), strict=False)
    return learner, loader


class OneDevice(TorchDispatchMode):
    """The meta device lets some operations mix devices, where CUDA would fail or copy."""

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        tensors = [x for x in tree_leaves((arguments, named)) if torch.is_tensor(x) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, f"{function} mixes devices"
        return function(*arguments, **named or {})


@pytest.mark.parametrize("model", MODELS, indirect=True)
def test_it_trains_under_bfloat16_autocast(model):
    (learner, loader), losses = model, []
    for precision in (contextlib.nullcontext(), torch.autocast("cpu", torch.bfloat16)):
        torch.manual_seed(0)
        with precision:
            losses.append(learner.loss(loader.batch(0))[0])
    losses[1].backward()
    learner.optimizer().step()
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=0.05)
    assert all(weight.isfinite().all() for weight in learner.parameters())


@pytest.mark.parametrize("model", ["dynamics", *FLOWS], indirect=True)
def test_a_step_leaves_no_tensor_on_the_host_and_reads_no_value(model):
    """A tensor on the meta device has no values, so to read one is an error.

    `cells` and `small` work only on the cells or pairs that matter, and must ask which those are.
    """
    learner, batch = model[0], model[1].batch(0)
    learner.to("meta")
    with OneDevice():
        loss = learner.loss(batch)[0]
        loss.backward()
    assert loss.is_meta


def sampler_of(learner, device):
    """A flow renderer's sampler, and arguments for it on that device."""
    renderer, config = renderer_for(network := network_for(learner.config), 2), learner.config
    network.requires_grad_(False).to(device)
    (width, height), scenes = config.size, config.reads == "scene"
    actions = config.stride, config.agents, len(config.choices)
    with torch.device(device):
        if config.causal:
            frames = torch.zeros(1, config.joint_views, 2, 3, height, width)
            inputs = torch.zeros(*frames.shape[:2], 1, *((5, height, width) if scenes else actions))
            cache = network.empty_cache(*frames.shape[:2])
            anchor = frames[:, :, 0, :1] + 1, torch.zeros(*frames.shape[:2], 1 + MOTIONS)
            past = frames, frames[..., 0, 0, 0], *anchor, *cache
            return renderer.sample, (frames[:, :, :1], inputs, *past)
        frames = torch.zeros(1, 2, height, width, 3)
        inputs = torch.zeros(1, 2, *((342, 24) if scenes else actions))
        *parts, contexts = network.embed(
            Conditioning(frames, torch.zeros(1), inputs, torch.zeros(0, 7))
        )
        return renderer.sample, (frames, *parts, *(x for x in contexts[:1] if x is not None))


@pytest.mark.parametrize("model", FLOWS, indirect=True)
def test_the_sampler_never_waits_for_the_device(model):
    sample, arguments = sampler_of(model[0], "meta")
    with OneDevice():
        assert all(result.is_meta for result in sample(*arguments))


@pytest.mark.parametrize("model", FLOWS, indirect=True)
def test_the_sampler_is_one_graph(model):
    sample, arguments = sampler_of(model[0], "cpu")
    torch.compiler.reset()
    compiled = torch.compile(sample, backend="eager", fullgraph=True, dynamic=False)
    assert all(map(torch.allclose, compiled(*arguments), sample(*arguments)))


def test_a_command_names_its_device_and_an_idle_gpu(other_dataset_path, tmp_path, monkeypatch):
    training = "train", "sim", other_dataset_path, "--out", tmp_path / "run", "--steps", 1
    assert "on cpu" in (said := invoke(*training).stderr) and "GPU" not in said
    monkeypatch.setattr(glob, "glob", lambda pattern: ["/dev/nvidia0"] * ("nvidia" in pattern))
    with pytest.warns(AgoraWarning, match="leaves it unused: this PyTorch cannot use it"):
        agora.load(tmp_path / "run")
    assert "has a GPU" in invoke(*training).stderr
    scoring = (
        "eval",
        "world",
        other_dataset_path,
        "--sim",
        tmp_path / "run",
        "--out",
        tmp_path / "r",
    )
    assert invoke(*scoring).stderr.count("Running dynamics on cpu.") == 1
