"""What characters and their equipment are made of."""

from agora.engine.art.palette import Ramp
from agora.engine.art.solids import Material

STEEL = Material(Ramp.STEEL, 12.8, shine=1)
BLADE = Material(Ramp.STEEL, 17.5, shine=0.7)
IRON = Material(Ramp.STEEL, 9.5, shine=0.9, grain=0.6)
MAIL = Material(Ramp.STEEL, 10, shine=0.3, grain=2)
RUST = Material(Ramp.WOOD, 10.5, shine=0.5, grain=1.5)
GOLD = Material(Ramp.GOLD, 13.5, shine=1)
WOOD = Material(Ramp.WOOD, 12.5, grain=0.7)
LEATHER = Material(Ramp.WOOD, 10, shine=0.2, grain=0.6)
FUR = Material(Ramp.STONE, 10.5, grain=2.4)
SKIN = Material(Ramp.SKIN, 14.5, shine=0.1)
TAN = Material(Ramp.SKIN, 13.4, shine=0.3)
BONE = Material(Ramp.BONE, 14.5, shine=0.15, grain=0.6)
BLACK = Material(Ramp.STEEL, 2)
SOOT = Material(Ramp.STEEL, 6.5, shine=0.2, grain=0.5)
WHITE = Material(Ramp.STEEL, 15)
CRIMSON = Material(Ramp.RED, 12.5, grain=0.4)
AZURE = Material(Ramp.BLUE, 13, grain=0.3)
GORE = Material(Ramp.RED, 9, shine=0.3, grain=0.8)
ROCK = Material(Ramp.STONE, 11, grain=1.4)

FIRE = Material(Ramp.FIRE, 14.5, shine=1.4)
EMBER = Material(Ramp.FIRE, 11, shine=0.3)
FROST = Material(Ramp.FROST, 15, shine=1.2)
VENOM = Material(Ramp.VENOM, 13.5, shine=1.2)
HEX = Material(Ramp.HEX, 14, shine=1.4)
