"""Write clone segments and cell labels as text for other programs."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clones import Clones, current_clones, locate_clones
from .._data.modalities import modality
from .._data.options import as_list
from .._genome.profiles import segments, shared_segments
from ._atomic import check_table_name, replacing
from ._tables import StrPath

_MEDICC2_MOST_COPIES = 8
_LINE_BREAKS = str.maketrans("\t\r\n", "   ")
# Some spreadsheets split at commas or semicolons whatever the separator is, which starts a new field.
_FORMULA_START = re.compile(r'(^|[,;])(?=[\s"]*[=+@-])')


def _as_text(value: object) -> object:
    """Keep text within one field, even for readers that know no quoting, and from running as a formula."""
    return _FORMULA_START.sub(r"\1'", value.translate(_LINE_BREAKS)) if isinstance(value, str) else value


def write_table(
    table: pd.DataFrame, path: StrPath, overwrite: bool = False, *, header: bool = True, sep: str | None = None
) -> None:
    """Write a table whose text stays text in a spreadsheet. By default a `.csv` gets commas, and others tabs."""
    if sep is None:
        sep = "," if Path(path).name.lower().removesuffix(".gz").endswith(".csv") else "\t"
    check_table_name(path)
    table = table.rename(columns=_as_text)
    for place, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            texts = np.array([*map(_as_text, dtype.categories), None], dtype=object)
            table.isetitem(place, texts[table.iloc[:, place].cat.codes])
        elif not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(place, np.array([*map(_as_text, table.iloc[:, place])], dtype=object))
    with replacing(path, overwrite) as draft:
        table.to_csv(draft, sep=sep, header=header, index=False, lineterminator="\n", encoding="utf-8")


def _clones(data: AnnData | MuData, clone_key: str, dna_mod: str, layer: str | None) -> Clones:
    """Return the clones, with the chromosome names of the UCSC browser."""
    adata, _, clone_key = locate_clones(data, clone_key, dna_mod)
    clones = current_clones(adata, clone_key, layer)
    if (places := clones.copies.places) is None:
        raise ValueError("Segments need coordinates. Set the columns 'chromosome', 'start' and 'end' of `var`.")
    prefixed = places["chromosome"].cat.rename_categories(lambda name: "chrM" if name == "MT" else f"chr{name}")
    return replace(clones, bins=places.assign(chromosome=prefixed))


def _segments(clones: Clones) -> pd.DataFrame:
    parts = zip(clones.names, clones.states, strict=True)
    table = pd.concat([segments(profile, clones.bins).assign(clone=name) for name, profile in parts], ignore_index=True)
    return table.astype({"state": int})


def write_seg(
    data: AnnData | MuData,
    path: StrPath,
    *,
    clone_key: str = "scgal",
    dna_mod: str = "dna",
    layer: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write each clone's consensus segments as a SEG file, which IGV shows as one track a clone.

    The columns are `clone`, `chromosome`, `start`, `end`, `n_bins` and `copy_number`. Positions count from 1. For a
    result of :func:`~cellclone.tl.infer_clones` the last is `relative_copy_number`, in which 2 is the typical level.

    Parameters
    ----------
    data
        Copy numbers with coordinates and labels, as an AnnData or a modality of a MuData.
    path
        The file to write.
    clone_key
        The column of `obs` with the labels. Outliers and cells without a label are left out.
    dna_mod, layer
        The modality with the copy numbers, and the layer to read in place of `X`.
    overwrite
        Whether an existing file may be replaced.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> mdata, path = cc.datasets.simulate_clones(n_cells=40), Path("clones.seg")
    >>> cc.io.write_seg(mdata, path, clone_key="clone")
    >>> path.read_text().split()[:6]
    ['clone', 'chromosome', 'start', 'end', 'n_bins', 'copy_number']
    """
    clones = _clones(data, clone_key, dna_mod, layer)
    table = _segments(clones)[["clone", "chromosome", "start", "end", "n_bins", "state"]]
    value = "relative_copy_number" if clones.relative else "copy_number"
    write_table(table.rename(columns={"state": value}), path, overwrite, sep="\t")


def write_bed(
    data: AnnData | MuData,
    path: StrPath,
    *,
    clone_key: str = "scgal",
    dna_mod: str = "dna",
    layer: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write each clone's consensus segments as a BED file, with the clone as the name and its copies as the score.

    There is no header. Rows are in genome order, and positions count from 0 and exclude the end.

    Parameters
    ----------
    data, path, clone_key, dna_mod, layer, overwrite
        As in :func:`write_seg`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> mdata, path = cc.datasets.simulate_clones(n_cells=40), Path("clones.bed")
    >>> cc.io.write_bed(mdata, path, clone_key="clone")
    >>> path.read_text().split()[:2]
    ['chr1', '0']
    """
    table = _segments(_clones(data, clone_key, dna_mod, layer)).sort_values(["chromosome", "start", "end"])
    table["start"] = np.maximum(table["start"] - 1, 0)
    write_table(table[["chromosome", "start", "end", "clone", "state"]], path, overwrite, header=False, sep="\t")


def write_medicc2(
    data: AnnData | MuData,
    path: StrPath,
    *,
    clone_key: str = "scgal",
    dna_mod: str = "dna",
    layer: str | None = None,
    alleles: bool = True,
    overwrite: bool = False,
) -> None:
    """Write the clones as input for MEDICC2, all on the same segments, with `clone_` before each name.

    Segments in which any clone has no value are left out, since MEDICC2 takes no missing values. So are Y and
    the mitochondrion, since its normal genome has two copies of everything. Copies are capped at its limit of 8.

    Parameters
    ----------
    data, path, clone_key, dna_mod, layer, overwrite
        As in :func:`write_seg`.
    alleles
        Whether to write `cn_a` and `cn_b` if the data have those layers. Otherwise the one column is `total_cn`, for
        `medicc2 --total-copy-numbers --input-allele-columns total_cn`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> mdata, path = cc.datasets.simulate_clones(n_cells=40, n_clones=3), Path("clones.tsv")
    >>> cc.io.write_medicc2(mdata, path, clone_key="clone")
    >>> cc.io.read_medicc2(path).n_obs
    3
    """
    clones = _clones(data, clone_key, dna_mod, layer)
    if clones.relative:
        raise ValueError("MEDICC2 needs absolute copy numbers, which RNA does not give. Use `cc.io.write_seg`.")
    profiles = clones.haplotypes if alleles and clones.haplotypes else {"total_cn": clones.states}
    kept = ~clones.gaps & ~clones.bins["chromosome"].isin(["chrY", "chrM"]).to_numpy()
    capped = np.minimum(np.concatenate(list(profiles.values())), _MEDICC2_MOST_COPIES)
    places, states = shared_segments(capped[:, kept], clones.bins[kept])
    known = ~np.isnan(states).any(axis=0)
    if not known.any():
        raise ValueError("No segment has a value in every clone. If alleles are missing, pass `alleles=False`.")
    if not known.all():
        warnings.warn(f"Left out {np.sum(~known)} of {len(known)} segments, where a clone has no value.", stacklevel=2)
    places = pd.DataFrame({"chrom": places["chromosome"], "start": places["start"] - 1, "end": places["end"]})[known]
    table = pd.DataFrame({"sample_id": [f"clone_{name}" for name in clones.names]}).merge(places, how="cross")
    table[list(profiles)] = states[:, known].reshape(len(profiles), -1).T.astype(int)
    write_table(table, path, overwrite, sep="\t")


def write_labels(
    data: AnnData | MuData, path: StrPath, *, columns: Sequence[str] | None = None, overwrite: bool = False
) -> None:
    """Write a table with one row for each cell, which is safe to open in a spreadsheet.

    Text that starts with "=", "+", "-" or "@" gets an apostrophe in front, so that it is not run as a formula.

    Parameters
    ----------
    data
        An AnnData, or a MuData, whose modalities are written one below the other with a `modality` column.
    path
        The file to write. It is separated by commas if its name ends in `.csv` or `.csv.gz`, and otherwise by tabs.
    columns
        The columns of `obs` to write after `cell`. The default is all of them.
    overwrite
        Whether an existing file may be replaced.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> mdata, path = cc.datasets.simulate_clones(n_cells=40), Path("cells.csv")
    >>> cc.io.write_labels(mdata, path, columns=["clone"])
    >>> path.read_text().split()[0]
    'modality,cell,clone'
    """
    if isinstance(data, MuData):
        # As objects, whole numbers stay whole where another modality lacks the column.
        obs = pd.concat(
            {name: adata.obs.astype(object) for name, adata in data.mod.items()}, names=["modality", "cell"]
        )
    else:
        obs = modality(data, None).obs.rename_axis("cell")
    wanted = list(obs.columns) if columns is None else as_list(columns)
    if absent := [name for name in wanted if name not in obs]:
        raise KeyError(f"There is no column {absent[0]!r} in `obs`. Name some of {list(obs.columns)}.")
    write_table(obs[wanted].reset_index(allow_duplicates=True), path, overwrite)
