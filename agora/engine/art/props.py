"""Which props each theme has. Each lies along x and faces +y, until a variant turns it."""

from collections.abc import Callable

from agora.engine.art.carving import Carving
from agora.engine.art.furniture import (
    barrels,
    bookcase,
    cage,
    chest,
    cot,
    crates,
    standpipe,
    stocks,
    stores,
    table,
)
from agora.engine.art.growths import boulders, crystals, glowcaps, mushrooms, rubble, stalagmites
from agora.engine.art.monuments import (
    cross,
    hoard,
    jackal,
    mourner,
    obelisk,
    sarcophagus,
    skulls,
    stone_coffin,
    urns,
    wooden_coffin,
)
from agora.world.terrain import Structure, Theme

_Pair = tuple[Callable[[Carving], None], Callable[[Carving], None]]
_PROPS: dict[Theme, tuple[_Pair, _Pair, _Pair]] = {  # low props, tall props, clutter
    Theme.CAVE: ((boulders, boulders), (stalagmites, crystals), (mushrooms, glowcaps)),
    Theme.CRYPT: ((stone_coffin, wooden_coffin), (mourner, cross), (skulls, urns)),
    Theme.DUNGEON: ((chest, table), (bookcase, crates), (barrels, stores)),
    Theme.JAIL: ((cot, stocks), (cage, cage), (barrels, skulls)),
    Theme.SEWER: ((barrels, stores), (standpipe, crates), (rubble, glowcaps)),
    Theme.TOMB: ((sarcophagus, sarcophagus), (obelisk, jackal), (urns, hoard)),
}


def prop(theme: Theme, structure: Structure, variant: int) -> Carving:
    carving = Carving(turned=bool(variant & 1))
    _PROPS[theme][structure - Structure.LOW_PROP][variant >> 1](carving)
    return carving
