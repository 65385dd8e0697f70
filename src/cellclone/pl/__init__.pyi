from ._batch_composition import batch_composition
from ._clone_composition import clone_composition
from ._clone_fish import clone_fish
from ._clone_heatmap import clone_heatmap
from ._clone_profiles import clone_profiles
from ._clone_tree import clone_tree
from ._dosage import dosage
from ._embedding import embedding
from ._metrics import metrics
from ._model_selection import model_selection
from ._sankey import sankey
from ._training import training

__all__ = [
    "batch_composition",
    "clone_composition",
    "clone_fish",
    "clone_heatmap",
    "clone_profiles",
    "clone_tree",
    "dosage",
    "embedding",
    "metrics",
    "model_selection",
    "sankey",
    "training",
]
