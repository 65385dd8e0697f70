"""Give genes their coordinates."""

import warnings

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.gene_bins import bins_of_genes, gene_bin_names
from .._data.modalities import modality
from .._data.results import store_coordinates
from .._genome.builds import KNOWN_BUILDS, build_name, fitting_builds
from .._genome.coordinates import chromosomes, coordinates
from .._genome.gene_names import gene_names
from .._genome.genes import OUTCOMES, place_genes
from .._settings import logger
from ..io._gene_positions import read_gene_positions
from ..io._tables import StrPath


def annotate_genes(
    data: AnnData | MuData,
    positions: pd.DataFrame | StrPath,
    genome: str | None = None,
    *,
    dna_mod: str = "dna",
    rna_mod: str = "rna",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Look up each gene's chromosome, start and end, by Ensembl id or by symbol.

    Names come from `var_names` and from columns such as `var["gene_ids"]`. Where `positions` repeats a name, a
    chromosome wins over a patch or scaffold and X over Y; rows within 1 Mb of each other are joined, and otherwise the
    gene is ambiguous and stays without a place. No gene is removed.

    Parameters
    ----------
    data
        Cells by genes, or a MuData with them. Genes are then also checked against the copy numbers' build.
    positions
        A GTF, GFF3 or BED file, or a table (a file or a data frame) with a symbol or an id, a chromosome, a start and
        an end, 1-based and inclusive. A file without a header is read as inferCNV's gene order. Files may be gzipped.
    genome
        The build of `positions`, such as "hg38". Human and mouse builds are recognised from the chromosome ends.
    dna_mod, rna_mod
        The modalities of a MuData.
    copy
        Whether to return an annotated copy and leave `data` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets, on the RNA:

    - `var["chromosome"]`, `var["start"]` and `var["end"]`, missing for genes that were not placed;
    - `var["placement"]`: "placed", "not found", "ambiguous" or "unplaced contig";
    - `var["dna_bin"]`, the name of each gene's copy-number bin, if the MuData has bins with coordinates;
    - `uns["annotate_genes"]`, the number of genes with each outcome, and `uns["genome"]`.

    Other coordinates that the genes had are kept, in `var["original_start"]` and so on.

    Examples
    --------
    >>> import cellclone as cc
    >>> rna = cc.datasets.simulate_clones(n_cells=10, n_rna_cells=10, n_genes=50)["rna"]
    >>> positions = rna.var[["chromosome", "start", "end"]].iloc[:45]
    >>> cc.pp.annotate_genes(rna, positions, genome="hg19")
    >>> rna.uns["annotate_genes"]
    {'placed': 45, 'not found': 5, 'ambiguous': 0, 'unplaced contig': 0}
    """
    rna = modality(data, rna_mod, "rna_mod")
    table = read_gene_positions(positions)
    found = place_genes(gene_names(rna.var), table)
    outcomes = pd.Categorical(found["outcome"], OUTCOMES)
    counts = {outcome: int(count) for outcome, count in outcomes.value_counts().items()}
    if not counts["placed"]:
        offered = table["symbol"].where(table["symbol"] != "", table["id"])
        raise ValueError(
            f"No gene could be placed ({counts}). The data have names such as {list(rna.var_names[:3])}, and the "
            f"positions have {list(offered[:3])}. Use positions of the same species, with the same kind of name."
        )
    build = _build_of(table, genome)
    var = {
        "chromosome": chromosomes(found["chromosome"].to_numpy()),
        "start": found["start"].astype("Int64").array,
        "end": found["end"].astype("Int64").array,
        "placement": outcomes,
    }
    dna = data.mod.get(dna_mod) if isinstance(data, MuData) else None
    if dna is not None and coordinates(dna.var) is not None:
        var["dna_bin"] = gene_bin_names(dna.var, bins_of_genes(dna, dna.var, pd.DataFrame(var), build))
    elif "dna_bin" in rna.var:
        var["dna_bin"] = pd.Categorical.from_codes([-1] * rna.n_vars, ["none"])  # It went with the old coordinates.

    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    logger.info("Genes: %s. Ambiguous: %s.", summary, list(rna.var_names[outcomes == "ambiguous"][:20]))
    if counts["placed"] < rna.n_vars / 2:
        warnings.warn(f"Most genes have no place ({summary}); see var['placement'].", stacklevel=2)
    data = data.copy() if copy else data
    store_coordinates(data, rna_mod, var, {"annotate_genes": counts, "genome": build or "unknown"})
    return data if copy else None


def _build_of(table: pd.DataFrame, genome: str | None) -> str | None:
    fitting = fitting_builds(table)
    if genome is None:
        return fitting[0] if len(fitting) == 1 else None
    if fitting and build_name(genome) in KNOWN_BUILDS and build_name(genome) not in fitting:
        raise ValueError(
            f"`genome={genome!r}` was given, but the chromosome ends show that the positions are on the build "
            f"{' or '.join(fitting)}. Use positions on {genome}, or correct `genome`."
        )
    return genome
