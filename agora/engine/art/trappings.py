"""What props of several kinds are made of, or adorned with."""

from agora.engine.art.carving import Carving, Surface
from agora.engine.art.palette import Ramp
from agora.engine.art.textures import Field, cracks, grain, noise, tone

IRON = tone(Ramp.STEEL, 8)
GOLD = tone(Ramp.GOLD, 13)
BONE = tone(Ramp.BONE, 13)


def stone(ramp: Ramp, shade: float) -> Surface:
    def surface(x: Field, y: Field, z: Field) -> Field:
        across, down = x - y, x + y - 2 * z
        return tone(ramp, shade) + 0.8 * grain(across, down, 5) - 2 * cracks(across, down, 9)

    return surface


def timber(x: Field, y: Field, z: Field) -> Field:
    return tone(Ramp.WOOD, 10.6) + 0.9 * noise(x / 4, (y - z) * 2, 4, 3) - 2 * ((y - z) % 6 < 1)


def skull(carving: Carving, x: float, y: float, z: float) -> None:
    carving.ball((x, y, z + 3.5), 3.4, BONE)
    carving.ball((x + 1.2, y + 1.2, z + 1), 2.2, BONE - 1)
    for dx, dy in ((2.9, 0.9), (0.9, 2.9)):
        carving.ball((x + dx, y + dy, z + 3.6), 0.95, tone(Ramp.BONE, 2))


def candle(carving: Carving, x: float, y: float, z: float, height: float) -> None:
    carving.lathe((x, y, z), ((0, 2), (1, 1.3), (height, 1.2)), BONE + 1)
    carving.flame((x, y, z + height + 1), 1.8, 0)
