"""Bins and arms of the human genome, build hg19."""

import numpy as np
import pandas as pd

from .._data.binned import bin_names
from .._genome.coordinates import chromosomes

MB = 1_000_000
# In megabases, for chromosomes 1 to 22 and X.
_CENTROMERES = (
    125.0, 93.3, 91.0, 50.4, 48.4, 61.0, 59.9, 45.6, 49.0, 40.2, 53.7, 35.8,
    17.9, 17.6, 19.0, 36.6, 24.0, 17.2, 26.5, 27.5, 13.2, 14.7, 60.6,
)  # fmt: skip
_ACROCENTRIC = ("13", "14", "15", "21", "22")


def bin_table(rows: list[tuple[str, int, int]]) -> pd.DataFrame:
    """Turn each bin's chromosome, start and end into a `var`."""
    bins = pd.DataFrame(rows, columns=["chromosome", "start", "end"])
    bins["chromosome"] = chromosomes(bins["chromosome"].to_numpy())
    return bins.set_axis(bin_names(bins))


def tile(bin_size: int, *, with_y: bool) -> pd.DataFrame:
    """Cut every chromosome into even bins; its last may be shorter."""
    import bioframe

    lengths = bioframe.assembly_info("hg19").chromsizes.drop(["chrM"] if with_y else ["chrM", "chrY"])
    bins = bioframe.binnify(lengths, bin_size)
    return bin_table(list(zip(bins["chrom"], bins["start"] + 1, bins["end"], strict=True)))


class Genome:
    """Even bins along a female genome, with the bin ranges of its chromosomes and arms."""

    def __init__(self, bin_size: int) -> None:
        self.bins = tile(bin_size, with_y=False)
        self.bin_size, self.n_bins = bin_size, len(self.bins)
        sizes = self.bins["chromosome"].value_counts(sort=False)
        stops = sizes.to_numpy().cumsum()
        starts = stops - sizes.to_numpy()
        self.chromosome_start, self.chromosome_stop = np.repeat(starts, sizes), np.repeat(stops, sizes)
        middles = starts + np.rint(np.array(_CENTROMERES) * MB / bin_size).astype(int)
        arms = np.column_stack([starts, middles, middles, stops]).reshape(-1, 2)
        # The short arms of acrocentric chromosomes hold only repeats.
        self.arms = np.delete(arms, 2 * np.flatnonzero(sizes.index.isin(_ACROCENTRIC)), axis=0)
