from ._aneufinder import read_aneufinder
from ._backed import read_backed
from ._callers import read_chisel, read_hmmcopy, read_medicc2, read_seacon
from ._cellranger import read_cellranger_dna
from ._exports import write_bed, write_labels, write_medicc2, write_seg
from ._infercnv import read_infercnv
from ._report import write_report
from ._results import write_results
from ._table import read_ginkgo, read_table

__all__ = [
    "read_aneufinder",
    "read_backed",
    "read_cellranger_dna",
    "read_chisel",
    "read_ginkgo",
    "read_hmmcopy",
    "read_infercnv",
    "read_medicc2",
    "read_seacon",
    "read_table",
    "write_bed",
    "write_labels",
    "write_medicc2",
    "write_report",
    "write_results",
    "write_seg",
]
