"""The learned world: a simulation model's outcomes, applied by the ledger. It has no rules."""

from torch import nn

from agora.models.saved import SavedRun
from agora.models.simulation.network import Simulation, SimulationConfig
from agora.tokenize.simulation import outcomes
from agora.world.records import Records
from agora.world.worlds import LedgerWorld


class WorldServer(LedgerWorld):
    def __init__(self, model: Simulation) -> None:
        super().__init__()
        self.model = model.eval()

    def decide_all(self, states: Records, actions: Records) -> Records:
        given = self.model.config.inputs(states, actions)
        return outcomes(given, self.model.choose(given), actions)


def load(run: SavedRun) -> WorldServer:
    model = run.network(SimulationConfig, Simulation)
    # With a tick's few rows, a CPU multiplies faster by weights in column-major order.
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = layer.weight.data.T.contiguous().T
    return WorldServer(model)
