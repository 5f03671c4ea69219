"""The names that released runs have for settings and tensors, and what each is called now.

Runs are written with today's names, and renamed as they are read. An old run's `config.json` and
the digest of its weights stay as they are. Optimiser state is stored by the order of the
parameters, so a network may rename its parameters but must not reorder them.
"""

import functools
import operator
import re
from typing import NamedTuple, TypeVar

from agora.base.documents import Json

Value = TypeVar("Value")


class OldNames(NamedTuple):
    settings: dict[str, str] = {}
    """From a key's whole dotted path in `config.json`, as it was, to the key's new name."""
    tensors: dict[str, str] = {}
    """From whole parts of a tensor's dotted name to their replacement, applied in this order."""
    added: dict[str, Json] = {}
    """From the dotted path of some settings to later ones, with the values that old runs had."""


_RATE = {"model.rate": "learning_rate"}
_SIMULATION = {
    "average": "ema", "project": "qkv", "mix": "proj", "feed_forward": "mlp", "rows": "row_embed",
    "moments": "phase_embed", "surroundings": "wall_embed", "prepare": "row_mlp",
    "pairs": "pair_embed", "ends": "endpoints", "relate": "pair_mlp", "summarise": "aggregate",
    "classes": "head", "judge": "hit_mlp",
}  # fmt: skip
_FLOW = {
    "tokens.widen": "tokens.mlp", "tokens": "token_embed", "place": "pos_embed",
    "slots": "slot_embed", "footprints": "sprite_embed", "gather": "proj", "blend": "mlp",
    "average": "ema", "mix": "qkv", "mixed": "proj", "ask": "cross_q", "offer": "cross_kv",
    "answer": "cross_out", "widen": "fc1", "narrow": "fc2", "offsets": "adaln_bias",
    "modulate": "adaln", "noisy": "patch_embed", "past": "history_embed", "places": "pos_embed",
    "time": "time_embed", "past_noise": "noise_embed", "controls": "action_embed",
}  # fmt: skip
_TWO_FRAMES: Json = {
    "causal": False, "crop": 0, "window": 0, "noise_scale": 1, "cross_view": True,
    "own_rollouts": 0, "views": 1, "rewards": [], "action_dropout": 0.05, "inverse_dynamics": 0,
    "other_games": [], "exemplars": 0,
}  # fmt: skip
_DECODER = {
    "decoder.narrow": "decoder.proj", "network.narrow": "network.proj",
    "decoder.rows": "decoder.row_embed", "network.rows": "network.row_embed",
    "columns": "column_embed", "glance": "pool_logits", "gaze": "pool_bias", "decide": "head",
    "player.decoder": "ema", "player.backbone": "backbone",
}  # fmt: skip
_ONE_ACTION: Json = {"chunk": 1, "replan": 1, "sample": True, "labels": 0, "labels_seed": 0}
_ONE_ACTION |= {"in_place": 0}
_BACKBONE = {"model.backbone.rate": "learning_rate", "model.backbone.attends": "cross_attention"}

OLD_NAMES: dict[str, OldNames] = {
    **dict.fromkeys(
        ("small", "base"), OldNames(_RATE, _SIMULATION, {"model.": {"plain": False, "muon": False}})
    ),
    **dict.fromkeys(
        ("flow-tiny", "flow-small", "flow-full"),
        OldNames(_RATE | {"model.attends": "cross_attention"}, _FLOW, {"model.": _TWO_FRAMES}),
    ),
    "decoder": OldNames(
        _RATE | _BACKBONE, _DECODER | _FLOW, {"model.": _ONE_ACTION, "model.backbone.": _TWO_FRAMES}
    ),
    "agents": OldNames(
        settings={
            "model.trace": "gae_lambda",
            "model.clip": "clip_range",
            "model.entropy": "entropy_coef",
            "model.divergence": "kl_coef",
            "model.batch": "minibatch_size",
            "model.gradient_norm": "max_grad_norm",
        },
        tensors={"course": "env"},
    ),
    "prowl": OldNames(  # Its checkpoint names classes and their fields.
        tensors={
            "Memory": "ProwlState",
            "Spent": "StepCounts",
            "Curriculum": "TaskCurriculum",
            "Start": "StartState",
            "Gate": "FidelityGate",
            "Lesson": "WeightedSample",
            "lesson": "sample",
            "usual_reward": "baseline_reward",
        }
    ),
}
"""By a run's preset, or by its kind if it has no preset."""


def current_config(config: Json) -> Json:
    """A run's `config.json`, with today's names."""
    table, _, added = _old_names(config)

    def renamed(settings: Json, path: str) -> Json:
        return added.get(path, {}) | {
            table.get(path + key, key): renamed(x, f"{path}{key}.") if isinstance(x, dict) else x
            for key, x in settings.items()
        }

    return renamed(config, "")


def current_tensors(config: Json, tensors: dict[str, Value]) -> dict[str, Value]:
    """Tensors of the run that has this config, with today's names."""
    for old, new in _old_names(config).tensors.items():
        pattern = re.compile(rf"\b{re.escape(old)}\b")
        tensors = {pattern.sub(new, name): tensor for name, tensor in tensors.items()}
    return tensors


def add_old_keys(config: Json) -> None:
    """Put each old setting beside its new name, for JSON output, whose released keys stay."""
    for path, new in _old_names(config).settings.items():
        *parents, old = path.split(".")
        settings = functools.reduce(operator.getitem, parents, config)
        settings[old] = settings[new]


def _old_names(config: Json) -> OldNames:
    return OLD_NAMES.get(str(config.get("preset") or config["kind"]), OldNames())
