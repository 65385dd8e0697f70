"""Find the separator and header of a table, and read it in chunks of text that know their line numbers.

A small table is read as::

    table = open_table(path, CHROMOSOME + START + END)
    rows = table.read()
    names, starts = rows.text(table.require(*CHROMOSOME)), rows.positions(table.require(*START))
"""

from ..._genome.gene_names import column_key
from .annotations import annotation_frame, is_identifier_name
from .chunks import Chunk, joined
from .frames import frame_table
from .layout import StrPath, open_table
from .spellings import CHROMOSOME, END, MISSING, START, counts_upwards, is_number, name_keys
from .table import Dialect, Table, text_lines

__all__ = [
    "CHROMOSOME",
    "END",
    "MISSING",
    "START",
    "Chunk",
    "Dialect",
    "StrPath",
    "Table",
    "annotation_frame",
    "column_key",
    "counts_upwards",
    "frame_table",
    "is_identifier_name",
    "is_number",
    "joined",
    "name_keys",
    "open_table",
    "text_lines",
]
