"""Find the separator and header of a table, and read it in chunks of text that know their line numbers.

A small table is read as::

    table = open_table(path, CHROMOSOME + START + END)
    rows = table.read()
    names, starts = rows.text(table.require(*CHROMOSOME)), rows.positions(table.require(*START))
"""

# ruff: noqa: F401
from ..._genome.gene_names import column_key
from .annotations import annotation_frame, is_identifier_name
from .chunks import Chunk, joined
from .frames import frame_table
from .layout import StrPath, open_table
from .spellings import CHROMOSOME, END, MISSING, START, counts_upwards, is_number, name_keys
from .table import Dialect, Table, text_lines
