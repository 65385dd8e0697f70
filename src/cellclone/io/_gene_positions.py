"""Read gene positions from a GTF file or a table."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._genome.coordinates import chromosomes
from .._genome.gene_names import IDS, SYMBOLS, as_texts, find_column
from ._tables import CHROMOSOME, END, MISSING, START, StrPath, Table, column_key, is_number, open_table

# The further spellings are those of a BioMart export.
_PLACES = {
    "chromosome": (*CHROMOSOME, "chromosome/scaffold name"),
    "start": (*START, "gene start (bp)", "gene_start", "tx_start"),
    "end": (*END, "gene end (bp)", "gene_end", "tx_end"),
}
# In UCSC's tables, `name` is the transcript, `name2` is the gene, and starts count from 0.
_SYMBOLS = ("name2", *SYMBOLS)
_ZERO_BASED_STARTS = ("txstart", "chromstart")
_GTF_CHUNK_ROWS = 200_000


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    places = {field: find_column(frame, spellings) for field, spellings in _PLACES.items()}
    if absent := [field for field, column in places.items() if column is None]:
        raise ValueError(f"The gene positions have no column {absent[0]!r}. Their columns are {list(frame.columns)}.")
    found = pd.DataFrame(places).reset_index(drop=True)
    for field in ("start", "end"):
        numbers = pd.to_numeric(found[field], errors="coerce").astype(float)
        if (bad := (numbers.isna() & found[field].notna()) | (numbers < 0)).any():
            raise ValueError(f"{found[field][bad].iloc[0]!r} in column {field!r} is not a position. Use whole numbers.")
        found[field] = numbers
    if column_key(str(getattr(places["start"], "name", ""))) in _ZERO_BASED_STARTS:
        found["start"] += 1
    ids, symbols = find_column(frame, IDS), find_column(frame, _SYMBOLS)
    index = None if pd.api.types.is_integer_dtype(frame.index) else frame.index
    if ids is None and symbols is None and index is None:
        raise ValueError("The gene positions have no names. Put them in the index, or in 'symbol' or 'gene_id'.")
    for field, names in (("id", ids), ("symbol", symbols)):
        found[field] = "" if names is None and index is None else as_texts(index if names is None else names)
    return found


def _layout(table: Table, is_bed: bool) -> tuple[list[int], int | None, int | None]:
    """Return the columns of the place, the id and the symbol."""
    if any(table.names):
        places = [table.require(*spellings) for spellings in _PLACES.values()]
        ids, symbols = table.find(*IDS), table.find(*_SYMBOLS)
        if symbols is None and (not table.names[0] or (ids is None and 0 not in places)):
            symbols = 0
        if ids is None and symbols is None:
            table.require("symbol", "gene_name", "gene_id")
        return places, ids, symbols
    if is_bed and len(table.names) >= 4:
        return [0, 1, 2], None, 3
    if len(table.names) >= 4 and all(is_number(field) for field in table.sample[0][2:4]):
        return [1, 2, 3], None, 0
    raise ValueError(
        f"{table.source} has no header, and its columns are not gene, chromosome, start and end. Add a header with "
        "those names, or give a BED file a name that ends in .bed."
    )


def _gene_names(texts: NDArray[np.object_]) -> NDArray[np.object_]:
    """Blank the marks for a gene without a name. "nan" and "na" are genes of the fly."""
    return np.where(pd.Index(texts).isin(["NA", "."]), "", texts)


def _from_table(path: Path, is_bed: bool) -> pd.DataFrame:
    table = open_table(path, [*IDS, *SYMBOLS, *(name for spellings in _PLACES.values() for name in spellings)])
    (chromosome, start, end), ids, symbols = _layout(table, is_bed)
    rows = table.read([column for column in (chromosome, start, end, ids, symbols) if column is not None])
    rows = rows.take(np.flatnonzero(~pd.Index(rows.text(chromosome)).isin(MISSING)))
    zero_based = is_bed or table.keys[start] in _ZERO_BASED_STARTS
    return pd.DataFrame(
        {
            "chromosome": rows.text(chromosome),
            "start": rows.positions(start) + int(zero_based),
            "end": rows.positions(end),
            "id": "" if ids is None else _gene_names(rows.text(ids)),
            "symbol": "" if symbols is None else _gene_names(rows.text(symbols)),
        }
    )


def _attribute(attributes: pd.Series, *keys: str) -> pd.Series:
    """Extract the first of `keys` that a record has, from GTF or GFF3 attributes."""
    values = pd.Series("", attributes.index, dtype=object)
    for key in keys:
        found = attributes[values == ""].str.extract(rf'(?:^|;)\s*{key}[ =]"?([^";]+)', expand=False).dropna()
        values[found.index] = found
    return values


def _from_gtf(path: Path) -> pd.DataFrame:
    import bioframe

    # Without gene records, as in UCSC's files, a gene spans its transcripts, or failing those its exons.
    records: dict[str, list[pd.DataFrame]] = {"gene": [], "transcript": [], "exon": []}
    try:
        with bioframe.read_table(
            str(path), "gtf", comment="#", dtype=str, quoting=csv.QUOTE_NONE, chunksize=_GTF_CHUNK_ROWS
        ) as chunks:
            for chunk in chunks:
                kinds = chunk["feature"].str.replace(r"^(ncRNA_|pseudo)gene$", "gene", regex=True)
                for kind, parts in records.items():
                    if (kinds == kind).any():
                        parts.append(chunk.loc[kinds == kind, ["chrom", "start", "end", "attributes"]])
                    if parts:
                        break
    except (UnicodeDecodeError, EOFError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ValueError(f"{path} is damaged or is not a GTF file ({error}). Download it again.") from None
    parts = next((parts for parts in records.values() if parts), [])
    if not parts:
        raise ValueError(f"{path} has no gene, transcript or exon records. A GTF file has nine tab-separated columns.")
    genes = pd.concat(parts, ignore_index=True)
    attributes = genes.pop("attributes").fillna("")
    ids = _attribute(attributes, "gene_id")
    return _from_frame(genes.assign(gene_id=ids, symbol=_attribute(attributes, "gene_name", "gene", "Name")))


def read_gene_positions(source: pd.DataFrame | StrPath) -> pd.DataFrame:
    """Return the `id`, `symbol`, `chromosome`, `start` and `end` of each row that has a place."""
    if isinstance(source, pd.DataFrame):
        found = _from_frame(source)
    else:
        path = Path(source).expanduser()
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        found = _from_gtf(path) if suffix in (".gtf", ".gff", ".gff3") else _from_table(path, suffix == ".bed")
    found = found.dropna(subset=list(_PLACES))
    start, end = np.sort(found[["start", "end"]].to_numpy(np.int64), axis=1).T
    return found.assign(chromosome=chromosomes(found["chromosome"].to_numpy()), start=start, end=end)
