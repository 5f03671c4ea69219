"""One game's pictures."""

from collections.abc import Sequence

import numpy as np

from agora.adapters.dungeon.camera import Camera, engine_pictures
from agora.media.resize import resize_if_needed
from agora.runtime.inference.dungeon.config import DungeonEnvConfig
from agora.tokenize.scene import scenes, scenes_of
from agora.world.records import stack
from agora.world.state import (
    State,
)


class Screen:
    """A renderer with a memory is shown every tick of every view. The engine draws on demand."""

    def __init__(self, camera: Camera, config: DungeonEnvConfig) -> None:
        self._camera, self._size, self._frames = camera, config.size, np.zeros(0, np.uint8)
        views = config.players if config.observation == "pixels" else bool(config.render_mode)
        self.followed = range(0 if camera.is_engine else views)

    def begin(self, state: State) -> None:
        if self.followed:
            scenes_V = scenes_of(state, self.followed)
            first = self._camera.begin(scenes_V)
            self._frames = self._camera.draw_last(scenes_V[:, None]) if first is None else first

    def follow(self, states: list[State], actions: Sequence[np.ndarray]) -> None:
        """A step's ticks."""
        if self.followed:
            inputs = self._camera.inputs(scenes(stack(states), self.followed), actions)
            self._frames = self._camera.draw_last(inputs)

    def pictures(self, state: State, slots: list[int]) -> np.ndarray:
        """uint8 (len(slots), H, W, 3), which the caller may keep."""
        if self._camera.is_engine:
            return engine_pictures(scenes_of(state, slots), self._size)
        return resize_if_needed(self._frames[slots], self._size)
