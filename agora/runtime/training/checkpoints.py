"""A learner, its optimiser and its progress, to and from a run's folder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from agora.errors import AgoraError
from agora.models.learner import Learner
from agora.runtime.runs import TRAINING, WEIGHTS, Arrays, load_arrays, read_notes, save_arrays


@dataclass
class Tally:
    """How far a run has come, over all the commands that worked on it."""

    steps: int = 0
    seconds: float = 0
    validation: dict[str, float] = field(default_factory=dict)


def save(run: Path, learner: Learner, optimizer: torch.optim.Optimizer, tally: Tally) -> None:
    tensors = {f"model/{name}": value for name, value in learner.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{number}/{name}": value for name, value in state.items()}
    tensors["random"] = torch.get_rng_state()
    save_arrays(run / TRAINING, _arrays(tensors), asdict(tally))
    save_arrays(run / WEIGHTS, _arrays(learner.export()), asdict(tally))


def resume(run: Path, learner: Learner, optimizer: torch.optim.Optimizer) -> Tally:
    if not (run / TRAINING).exists():
        if (run / WEIGHTS).exists():
            raise AgoraError(
                f"{run} holds a trained model but no {TRAINING}, so it cannot be resumed: "
                "use the model as it is, or train into another folder"
            )
        return Tally()
    arrays, notes = load_arrays(run / TRAINING)
    weights: dict[str, torch.Tensor] = {}
    states: dict[int, dict[str, torch.Tensor]] = {}
    for name, values in arrays.items():
        part, _, rest = name.partition("/")
        if part == "model":
            weights[rest] = torch.from_numpy(values)
        elif part == "optimizer":
            number, _, key = rest.partition("/")
            states.setdefault(int(number), {})[key] = torch.from_numpy(values)
    try:
        learner.load_state_dict(weights)
    except RuntimeError:
        raise AgoraError(f"{run / TRAINING} does not fit this model") from None
    optimizer.load_state_dict({**optimizer.state_dict(), "state": states})
    torch.set_rng_state(torch.from_numpy(arrays["random"]))
    tally = Tally(notes["steps"], notes["seconds"], notes["validation"])
    if not (run / WEIGHTS).exists() or read_notes(run / WEIGHTS)["steps"] != tally.steps:
        save(run, learner, optimizer, tally)  # the last save was cut off between its two files
    return tally


def _arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: value.detach().cpu().contiguous().numpy() for name, value in tensors.items()}
