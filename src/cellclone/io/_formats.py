"""Tell the callers' tables apart by their columns, and where those are alike by their values or names."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from ._tables import (
    CHROMOSOME,
    END,
    MISSING,
    START,
    Dialect,
    StrPath,
    Table,
    column_key,
    counts_upwards,
    frame_table,
    open_table,
)

CELL = ("cell_id", "cell", "cell_name", "cell_names", "barcode", "barcodes", "cell_barcode")
SAMPLE = ("sample_id", "sample", "sample_name")
GENE = ("gene", "gene_name", "gene_symbol", "symbol", "hgnc_symbol", "mgi_symbol", "gene_id", "ensembl_gene_id")
BIN = ("bin", "bin_id", "region", "segment", "locus", "coordinates")
# SEG files call their tracks "ID", and `write_seg` calls them "clone".
TRACK = ("id", "clone")
POSITION = ("chrompos", "position", "pos")
# In HMMcopy's older layout `state` counts from 1, and `integer_copy_number` holds the call.
STATE = ("integer_copy_number", "state", "copy_number", "cn", "total_cn")
CHISEL_PAIR = ("hap_cn", "cn_state")
SEACON_PAIR = ("hap_cn", "cn", "cn_states")
MEDICC2_TOTAL = ("total_cn", "cn_total", "cn", "cn_a")
ANEUFINDER_TRACK = re.compile(r'track name="[^"]*?CNV state for ([^"]+)"')

# The first that fits is taken. The last long one lets an incomplete table be told which column it lacks.
_SIGNATURES: list[tuple[str, list[tuple[str, ...]]]] = [
    ("infercnv", [("cell_group_name",), ("state",)]),
    ("chisel", [CHROMOSOME, (*CHISEL_PAIR, "corrected_hap_cn")]),
    ("cellranger_dna", [CHROMOSOME, ("id",), ("copy_number",)]),
    ("hmmcopy", [CHROMOSOME, CELL]),
    ("medicc2", [CHROMOSOME, SAMPLE, MEDICC2_TOTAL]),
    ("hmmcopy", [CHROMOSOME, (*SAMPLE, "clone", "state", "integer_copy_number", "seg_mean", "num_mark")]),
    ("loupe", [("node_id",), ("barcodes",), ("num_cells",)]),
    ("metrics", [CELL, ("total_num_reads", "total_mapped_reads", "mad_neutral_state")]),
]
KNOWN = {name for names in (CHROMOSOME, START, END, CELL, SAMPLE, GENE, BIN, POSITION) for name in names}


def open_calls(source: StrPath | pd.DataFrame, header: bool | None = None, dialect: Dialect | None = None) -> Table:
    """Open a table of copy numbers."""
    if not isinstance(source, pd.DataFrame):
        return open_table(source, KNOWN, header=header, dialect=dialect)
    if header is not None or dialect not in (None, Dialect()):
        raise ValueError("`header`, `sep`, `decimal` and `skiprows` apply to files, not to a data frame.")
    return frame_table(source)


def _holds_comma_pairs(table: Table, column: int | None) -> bool:
    """Tell whether a column holds alleles such as "2,1", which could pass for numbers with a decimal comma."""
    if column is None or table.decimal == ",":
        return False
    fields = [field for field in table.top(column) if field not in MISSING]
    return bool(fields) and all(re.fullmatch(r"\d+, ?\d{1,2}", field) for field in fields)


def format_of(table: Table) -> str:
    """Name the kind of long table or export that this is; any other is a wide "table"."""
    if ANEUFINDER_TRACK.match(getattr(table, "first_text", "")):
        return "aneufinder"
    if table.find("cell") is not None and _holds_comma_pairs(table, table.find(*SEACON_PAIR)):
        return "seacon"
    for name, needs in _SIGNATURES:
        if all(table.find(*spellings) is not None for spellings in needs):
            return name
    return "table"


def is_infercnv_state_matrix(table: Table) -> bool:
    """Tell inferCNV's matrices of HMM states by the names that it gives them, since they look like copy numbers."""
    return "HMM_pred" in table.file_name and "repr_intensities" not in table.file_name


def reader_for(path: StrPath, sep: str | None = None, decimal: str | None = None, skiprows: int = 0) -> str:
    """Name the reader of a file, as in "hmmcopy" for `read_hmmcopy`."""
    table = open_calls(path, dialect=Dialect(sep, decimal, skiprows))
    found = format_of(table)
    if found == "table" and is_infercnv_state_matrix(table):
        return "infercnv"
    if found == "table" and not table.has_header and table.file_name.lower().endswith((".bed", ".bed.gz")):
        return "cellranger_dna"
    return {"loupe": "cellranger_dna", "metrics": "table"}.get(found, found)


def refuse_totals(table: Table, last_name: str, line: int, side: str = "row") -> None:
    """Refuse the sums that spreadsheets put in a table's last row or column."""
    if column_key(last_name) in ("total", "totals", "grandtotal", "sum", "mean", "average"):
        raise table.error(line, f"the {side} {last_name!r} sums up the table, and is not part of it. Remove it.")


def expect_format(table: Table, *expected: str, ignored: Collection[str] = ()) -> Table:
    """Return a table, unless its columns other than the `ignored` show that it belongs to another reader."""
    found = format_of(replace(table, names=["" if name in ignored else name for name in table.names]))
    if found == "metrics":
        raise ValueError(
            f"{table.source} holds per-cell metrics, not copy numbers. Give it as `metrics=` with the calls."
        )
    if found not in (*expected, "table"):
        reader = "cellranger_dna" if found == "loupe" else found
        raise ValueError(f"{table.source} is laid out as another format is. Read it with `cc.io.read_{reader}`.")
    numbered_bins = table.keys[0] == "cell" and counts_upwards(table.names[1:], 2)
    if numbered_bins and all(_holds_comma_pairs(table, column) for column in range(1, len(table.names))):
        raise ValueError(
            f"{table.source} holds pairs of alleles without coordinates, as SEACON's calls_flat.tsv does. Read the "
            f"calls.tsv beside it with `cc.io.read_seacon`.{table.advice('decimal')}"
        )
    return table
