"""Find the separator and header of a text table, and read it in chunks that know their line numbers.

A small table is read as::

    table = open_table(path, CHROMOSOME + START + END)
    rows = table.read()
    names, starts = rows.text(table.require(*CHROMOSOME)), rows.positions(table.require(*START))

`rows.frame()` gives all the named columns as a data frame.
"""

from ..._genome.gene_names import column_key
from .chunks import Chunk, joined
from .layout import StrPath, open_table
from .spellings import CHROMOSOME, END, START, counts_upwards, looks_numeric
from .table import Table

__all__ = [
    "CHROMOSOME",
    "END",
    "START",
    "Chunk",
    "StrPath",
    "Table",
    "column_key",
    "counts_upwards",
    "joined",
    "looks_numeric",
    "open_table",
]
