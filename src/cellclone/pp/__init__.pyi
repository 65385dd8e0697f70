from ._annotate_genes import annotate_genes
from ._call_states import call_states
from ._combine import combine
from ._prepare_dna import prepare_dna
from ._prepare_rna import prepare_rna
from ._qc_dna import qc_dna
from ._rebin import rebin

__all__ = [
    "annotate_genes",
    "call_states",
    "combine",
    "prepare_dna",
    "prepare_rna",
    "qc_dna",
    "rebin",
]
