"""The few steps of a dataset that a decoder may learn from."""

from typing import NamedTuple

import numpy as np

from agora.base.errors import AgoraError
from agora.dataset.windows import Window
from agora.models.loader import positions_of
from agora.store.collection import Data


class LabelSpan(NamedTuple):
    """The first `steps` of one view."""

    position: int
    view: int
    steps: int


class Labels:
    """`count` consecutive steps of the training split, from as few episodes as hold them.

    The `seed` chooses among episodes that hold equally many.
    """

    def __init__(self, data: Data, count: int, seed: int) -> None:
        positions, (frames, views) = positions_of(data, "train"), data.lengths("train")
        steps = frames.astype(np.int64) - 1
        if (held := steps * views).sum() < count:
            raise AgoraError(
                f"--labels is {count:,}, and the train split of {data.root} has only "
                f"{held.sum():,} steps"
            )
        order = np.random.default_rng(seed).permutation(len(held))
        self._data, self.spans = data, list[LabelSpan]()
        for number in order[np.argsort(-held[order].clip(max=count), kind="stable")]:
            for view in range(views[number]):
                if taken := min(int(steps[number]), count):
                    self.spans.append(LabelSpan(positions[number], view, taken))
                    count -= taken
        self._ends = np.cumsum([span.steps for span in self.spans])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, index: int) -> tuple[Window, int]:
        """A step, and how many labels there are from it on."""
        number = int(np.searchsorted(self._ends, index, side="right"))
        span, left = self.spans[number], int(self._ends[number]) - index
        return Window(self._data[span.position], span.view, span.steps - left), left

    def actions(self) -> np.ndarray:
        """(labels, columns), with NaN where an agent did not act."""
        found = []
        for position, view, steps in self.spans:
            episode = self._data[position]
            taken = episode.action_array(0, steps * episode.stride)
            found.append(taken[:: episode.stride, episode.slots[view]])
        return np.concatenate(found)
