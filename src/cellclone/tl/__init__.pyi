from ._assign_clones import assign_clones
from ._clone_composition import clone_composition
from ._clone_expression import clone_expression
from ._clone_genes import clone_genes
from ._clone_profiles import clone_profiles
from ._clone_tree import clone_tree
from ._composition_test import composition_test
from ._corrected_expression import corrected_expression
from ._dacal import dacal
from ._infer_clones import infer_clones
from ._map_query import map_query
from ._markers import markers
from ._name_types import name_types
from ._recut import recut
from ._relabel import relabel
from ._scgal import scgal

__all__ = [
    "assign_clones",
    "clone_composition",
    "clone_expression",
    "clone_genes",
    "clone_profiles",
    "clone_tree",
    "composition_test",
    "corrected_expression",
    "dacal",
    "infer_clones",
    "map_query",
    "markers",
    "name_types",
    "recut",
    "relabel",
    "scgal",
]
