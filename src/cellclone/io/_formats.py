"""Tell the callers' tables apart by their columns."""

from ._tables import CHROMOSOME, END, START, StrPath, Table, column_key, open_table

CELL = ("cell_id", "cell", "cell_name", "cell_names", "barcode", "barcodes", "cell_barcode")
SAMPLE = ("sample_id", "sample", "sample_name")
GENE = ("gene", "gene_name", "gene_symbol", "symbol", "hgnc_symbol", "mgi_symbol", "gene_id", "ensembl_gene_id")
BIN = ("bin", "bin_id", "region", "segment", "locus", "coordinates")
# SEG files call their tracks "ID", and `write_seg` calls them "clone".
TRACK = ("id", "clone")
POSITION = ("chrompos", "position", "pos")
# In HMMcopy's older layout `state` counts from 1, and `integer_copy_number` holds the call.
STATE = ("integer_copy_number", "state", "copy_number", "cn", "total_cn")
ALLELE_PAIR = ("hap_cn", "cn_state")
MEDICC2_TOTAL = ("total_cn", "cn_total", "cn", "cn_a")

# The first that fits is taken. The last long one lets an incomplete table be told which column it lacks.
_SIGNATURES: list[tuple[str, list[tuple[str, ...]]]] = [
    ("infercnv", [("cell_group_name",), ("state",)]),
    ("chisel", [CHROMOSOME, (*ALLELE_PAIR, "corrected_hap_cn")]),
    ("cellranger_dna", [CHROMOSOME, ("id",), ("copy_number",)]),
    ("hmmcopy", [CHROMOSOME, CELL]),
    ("medicc2", [CHROMOSOME, SAMPLE, MEDICC2_TOTAL]),
    ("hmmcopy", [CHROMOSOME, (*SAMPLE, "clone", "state", "integer_copy_number", "seg_mean", "num_mark")]),
    ("loupe", [("node_id",), ("barcodes",), ("num_cells",)]),
    ("metrics", [CELL, ("total_num_reads", "total_mapped_reads", "mad_neutral_state")]),
]
KNOWN = {name for names in (CHROMOSOME, START, END, CELL, SAMPLE, GENE, BIN, POSITION) for name in names}


def open_calls(path: StrPath, header: bool | None = None) -> Table:
    """Open a table of copy numbers, or of per-cell metrics."""
    return open_table(path, KNOWN, header=header)


def format_of(table: Table) -> str:
    """Name the kind of long table or export that has these columns; any other is a wide "table"."""
    matches = (name for name, needs in _SIGNATURES if all(table.find(*need) is not None for need in needs))
    return next(matches, "table")


def refuse_totals(table: Table, last_name: str, line: int, side: str = "row") -> None:
    """Refuse the sums that spreadsheets put in a table's last row or column."""
    if column_key(last_name) in ("total", "totals", "grandtotal", "sum", "mean", "average"):
        raise table.error(line, f"the {side} {last_name!r} sums up the table, and is not part of it. Remove it.")


def open_as(path: StrPath, *expected: str, header: bool | None = None) -> Table:
    """Open a table, and refuse one that belongs to another reader."""
    table = open_calls(path, header)
    found = format_of(table)
    if found == "metrics":
        raise ValueError(
            f"{table.path} holds per-cell metrics, not copy numbers. Give it as `metrics=` with the calls."
        )
    if found not in (*expected, "table"):
        reader = "cellranger_dna" if found == "loupe" else found
        raise ValueError(
            f"{table.path} has the columns of another format, {table.names[:6]}. Read it with `cc.io.read_{reader}`."
        )
    return table
