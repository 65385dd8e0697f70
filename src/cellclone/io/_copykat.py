"""The conventions of CopyKAT's tables, and of those of CopyKit's pipeline."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._genome.builds import build_name
from .._genome.coordinates import chromosomes
from ._tables import Table


def _is_numbered(table: Table) -> bool:
    return table.find("chrompos", "abspos") is not None


def is_copykat(table: Table, values: NDArray[np.float32]) -> bool:
    """Tell CopyKAT's natural logarithms from the ratios that CopyKit's pipeline writes under the same header."""
    name = table.file_name.lower()
    if not _is_numbered(table) or name.startswith("uber."):
        return False
    # A user may have converted the values and kept the name.
    return bool((values < 0).any() or ("copykat" in name and np.nanmean(values) < 0.5))


def with_sex_chromosomes(table: Table, var: pd.DataFrame, genome: str | None) -> pd.DataFrame:
    """Rename the numbers that follow the autosomes: 23 and 24 in humans, and 20 and 21 in mice."""
    if "chromosome" not in var or not _is_numbered(table):
        return var
    build = build_name(genome) or ("mm10" if table.find("mgi_symbol") is not None else "hg38")
    if not build.startswith(("mm", "hg", "hs1")):
        return var
    x = 20 if build.startswith("mm") else 23
    if var["chromosome"].isin(["X", str(x + 2)]).any():
        return var
    renamed = var["chromosome"].astype(object).replace({str(x): "X", str(x + 1): "Y"})
    return var.assign(chromosome=chromosomes(renamed.to_numpy()))
