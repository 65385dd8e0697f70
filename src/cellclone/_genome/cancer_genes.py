"""Well-known human genes whose copy number drives cancers.

The choice and the roles are model-labelled: they follow common knowledge of the field, and no curated catalogue. The
positions are Ensembl's.
"""

from pathlib import Path

import pandas as pd

from .coordinates import chromosomes

# Within each role, the genes that are most often reported come first, and plots name those first.
_TABLE = Path(__file__).with_suffix(".csv")


def cancer_genes(build: str | None) -> pd.DataFrame:
    """Return each gene's `chromosome`, `start`, `end` and `role`, by symbol; none unless the build is hg19 or hg38."""
    table = pd.read_csv(_TABLE, index_col="gene")
    if build not in ("hg19", "hg38"):
        table, build = table.iloc[:0], "hg38"
    places = {"start": table[f"{build}_start"], "end": table[f"{build}_end"], "role": table["role"]}
    return pd.DataFrame({"chromosome": chromosomes(table["chromosome"].to_numpy()), **places}, table.index)


def fame_ranks(symbols: pd.Series) -> pd.Series:
    """Rank genes from the best known of their role, at 0. Any other gene is a user's own, and has 0 too."""
    return symbols.map(cancer_genes("hg38").groupby("role").cumcount()).fillna(0)
