"""Make a run one of the shipped ones: `python -m agora.runtime.ship RUN NAME`.

Its card, README.md, is written apart.
"""

import shutil
import sys
from pathlib import Path

from agora.models.layers.packing import packed
from agora.runtime.runs import (
    CONFIG,
    OPENINGS,
    SHIPPED_RUNS,
    TRAINED_ON,
    WEIGHTS,
    load_arrays,
    read_config,
    save_arrays,
)


def ship(run: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in (CONFIG, WEIGHTS, OPENINGS, TRAINED_ON):
        if (run / name).exists():
            shutil.copyfile(run / name, target / name)
    if read_config(run, "sim", "renderer")["preset"] == "layers":
        weights, notes = load_arrays(run / WEIGHTS)
        save_arrays(target / WEIGHTS, packed(weights), notes)


if __name__ == "__main__":
    ship(Path(sys.argv[1]), SHIPPED_RUNS / sys.argv[2])
