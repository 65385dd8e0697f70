"""Simulate reads and ratios from real matrices of states."""

import anndata as ad
import numpy as np
import pandas as pd
from _harness import load
from scipy import ndimage


def real_states(name: str, n_cells: int, rng: np.random.Generator, normal: float = 0.0) -> ad.AnnData:
    """Draw cells of a real tumour, and make a share of them normal."""
    full = load(f"cn/{name}_dna")
    full = full[:, full.var["chromosome"].astype(str).to_numpy() != "Y"]
    states = np.rint(full.X[rng.choice(full.n_obs, n_cells, replace=n_cells > full.n_obs)].astype(np.float32))
    states[rng.random(n_cells) < normal] = 2
    return ad.AnnData(states, var=full.var[["chromosome", "start", "end"]].copy())


def sequence(
    truth: ad.AnnData,
    rng: np.random.Generator,
    depth: float,
    dispersion: float = 0.05,
    gc_bias: float = 0.1,
    replicating: float = 0.0,
    empty: float = 0.0,
) -> ad.AnnData:
    """Draw about `depth` reads for each cell, with gamma noise, GC bias and uneven mappability.

    `gc_bias` is the typical change of log depth for one standard deviation of GC. A `replicating` share of the cells
    is in S phase and an `empty` share has almost no reads; `obs["sound"]` is false for both.
    """
    n_cells, n_bins = truth.shape
    lengths = (truth.var["end"] - truth.var["start"] + 1).to_numpy()
    per_megabase = 1e6 / np.median(lengths)
    gc = _waves(n_bins, 5 * per_megabase, rng) + _waves(n_bins, 0.3 * per_megabase, rng)
    gc /= gc.std()
    mappability = rng.lognormal(0, 0.03, n_bins) * np.where(rng.random(n_bins) < 0.02, rng.random(n_bins), 1)
    timing = pd.Series(gc + _waves(n_bins, per_megabase, rng)).rank(pct=True).to_numpy()

    kind = rng.choice(3, n_cells, p=[1 - replicating - empty, replicating, empty])
    reads = np.empty(truth.shape, np.uint32)
    for cell, states in enumerate(truth.X):
        rate = (states + 0.02) * lengths * mappability * rng.gamma(dispersion**-2, size=n_bins)
        rate *= np.exp(gc_bias * (rng.normal(1, 0.5) * gc - rng.normal(0.3, 0.1) * gc**2))
        if kind[cell] == 1:
            rate *= 1 + (timing + rng.normal(0, 0.1, n_bins) > rng.random())
        total = 200 if kind[cell] == 2 else depth * rng.lognormal(0, 0.4)
        reads[cell] = rng.poisson(total * rate / rate.sum())
    obs = pd.DataFrame({"sound": kind == 0}, truth.obs_names)
    return ad.AnnData(reads, obs, truth.var.assign(gc=0.41 + 0.04 * gc))


def segment_ratios(truth: ad.AnnData, rng: np.random.Generator, noise: float = 0.04) -> ad.AnnData:
    """Give each run of equal states its ratio to the cell's mean, with an error of its own."""
    opens = (np.diff(truth.X, prepend=-1) != 0) | (np.diff(truth.var["chromosome"].cat.codes, prepend=-1) != 0)
    runs = np.cumsum(opens).reshape(truth.shape)
    ratios = (truth.X + 0.02) * rng.lognormal(0, noise, runs.max() + 1)[runs]
    obs = pd.DataFrame({"sound": True}, truth.obs_names)
    return ad.AnnData((ratios / ratios.mean(axis=1, keepdims=True)).astype(np.float32), obs, truth.var.copy())


def _waves(n_bins: int, width: float, rng: np.random.Generator) -> np.ndarray:
    waves = ndimage.gaussian_filter1d(rng.normal(size=n_bins), width)
    return waves / waves.std()
