"""What the arm and the drone share: continuous commands in, and a small picture out."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from agora.base.errors import AgoraError

SIDE, SUPERSAMPLING = 64, 4


class Art(NamedTuple):
    ground: str
    marks: str
    body: str
    tip: str
    thing: str
    goal: str


ARTS = {
    "day": Art("#dfe6d5", "#b9c4ad", "#1769aa", "#10202c", "#d1453b", "#58b047"),
    "night": Art("#1b1f33", "#39405f", "#e09f1f", "#fff3d0", "#35c4d0", "#a04fb5"),
}


class Pen:
    """Draws in metres, with y upwards, in a square view whose lower left corner is `origin`."""

    def __init__(self, colour: str, origin: tuple[float, float], metres: float) -> None:
        self._image = Image.new("RGB", (SIDE * SUPERSAMPLING,) * 2, colour)
        self._draw, self._scale = ImageDraw.Draw(self._image), SIDE * SUPERSAMPLING / metres
        self._left, self._top = origin[0], origin[1] + metres

    def line(self, start: complex, end: complex, width: float, colour: str) -> None:
        self._draw.line([self._at(start), self._at(end)], colour, round(width * self._scale))

    def disc(self, centre: complex, radius: float, colour: str) -> None:
        corner = complex(-radius, radius)
        self._draw.ellipse([self._at(centre + corner), self._at(centre - corner)], colour)

    def picture(self) -> np.ndarray:
        return np.array(self._image.reduce(SUPERSAMPLING))

    def _at(self, point: complex) -> tuple[float, float]:
        return (point.real - self._left) * self._scale, (self._top - point.imag) * self._scale


class Robot(gymnasium.Env, ABC):
    """It has no chance after `reset`. Points of the plane are complex numbers.

    `info["is_success"]` says whether the task is done. `art` changes the colours and nothing else.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    max_cycles: int
    _steps = 0

    def __init__(self, art: str = "day", render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise AgoraError(f'render_mode is None or "rgb_array", not {render_mode!r}')
        if not isinstance(art, str) or art not in ARTS:
            raise AgoraError(f"art is {' or '.join(ARTS)}, not {art!r}")
        self.art, self.render_mode = ARTS[art], render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    @abstractmethod
    def _place(self, random: np.random.Generator) -> None: ...

    @abstractmethod
    def _move(self, commands: np.ndarray) -> tuple[float, bool, bool]:
        """The reward, whether it has succeeded, and whether it has failed for good."""

    @abstractmethod
    def _picture(self) -> np.ndarray: ...

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        self._place(self.np_random)
        return self._picture(), {"is_success": False}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        commands = np.asarray(action, np.float64)
        if commands.shape != (2,) or not np.isfinite(commands).all():
            raise AgoraError(f"an action is two finite numbers, not {action!r:.60}")
        reward, solved, failed = self._move(commands.clip(-1, 1))
        self._steps, over = self._steps + 1, solved or failed
        late = self._steps >= self.max_cycles and not over
        return self._picture(), reward, over, late, {"is_success": solved}

    def render(self) -> Any:
        return self._picture() if self.render_mode else None
