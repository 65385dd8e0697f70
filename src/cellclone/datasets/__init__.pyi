from ._genes import genes
from ._public import cellbench, sa501
from ._simulate_batches import simulate_batches
from ._simulate_clones import simulate_clones

__all__ = [
    "cellbench",
    "genes",
    "sa501",
    "simulate_batches",
    "simulate_clones",
]
