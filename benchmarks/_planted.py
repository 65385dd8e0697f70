"""Plant the clones of a real DNA data set in real RNA counts, so that each RNA cell's clone is known."""

import numpy as np
from anndata import AnnData
from scipy import sparse

import cellclone as cc
from cellclone._data.gene_bins import bins_of_genes


def plant(dna, rna, share, seed, *, own_copies=False, marker_share=0.0):
    """Give each RNA cell a clone of `dna.obs["clone"]`, and thin a `share` of its genes by that clone's dosage.

    With `own_copies` a cell follows a random DNA cell of its clone, caller's errors included, and not the consensus.
    Each clone also changes a `marker_share` of the genes, about twofold, regardless of dosage. The truth is in the
    RNA's `obs["planted"]` and `var["follows"]`.
    """
    rng = np.random.default_rng(seed)
    profiles = cc.tl.clone_profiles(dna, "clone")
    bins = bins_of_genes(dna, dna.var, rna.var, rna.uns["genome"])
    clones = rng.choice(profiles.n_obs, rna.n_obs, p=rng.dirichlet(np.full(profiles.n_obs, 3.0)))
    follows = (rng.random(rna.n_vars) < share) & (bins >= 0)
    states, ploidies = profiles.X[clones], profiles.obs["ploidy"].to_numpy()[clones]
    if own_copies:
        states = dna.X[[rng.choice(np.flatnonzero(dna.obs["clone"] == name)) for name in profiles.obs_names[clones]]]
        ploidies = states.mean(axis=1)
    kept = np.where(follows, np.maximum(states[:, bins], 0.1) / ploidies[:, None], 1)
    if marker_share:
        shape = (profiles.n_obs, rna.n_vars)
        kept *= np.exp(rng.normal(0, 0.7, shape) * (rng.random(shape) < marker_share))[clones]
    # One stray cell must not thin a gene away in all the others.
    kept = np.minimum(kept / np.quantile(kept, 0.98 if own_copies else 1, axis=0), 1)
    counts = sparse.coo_array(rna.X)
    thinned = rng.binomial(counts.data.astype(np.int64), kept[counts.row, counts.col])
    rna = rna.copy()
    rna.X = sparse.csr_matrix((thinned, (counts.row, counts.col)), shape=counts.shape)
    rna.obs["planted"], rna.var["follows"] = profiles.obs_names[clones], follows
    return cc.pp.combine(dna=dna, rna=rna)


def blend(rna, n_cells, seed, within=None):
    """Make any number of cells of the usual depth, each from half of the counts of two real cells of one group."""
    rng = np.random.default_rng(seed)
    groups = np.zeros(rna.n_obs, int) if within is None else rna.obs.groupby(within, observed=True).ngroup().to_numpy()
    first = rng.integers(rna.n_obs, size=n_cells)
    second = np.empty_like(first)
    for group in np.unique(groups):
        wanted = groups[first] == group
        second[wanted] = rng.choice(np.flatnonzero(groups == group), wanted.sum())
    real = sparse.csr_matrix(rna.X, dtype=np.int32)
    counts = real[first] + real[second]
    counts.data = rng.binomial(counts.data, 0.5).astype(np.float32)
    counts.eliminate_zeros()
    obs = rna.obs.iloc[first].set_axis([f"blend_{number}" for number in range(n_cells)])
    return AnnData(counts, obs, rna.var.copy(), uns=dict(rna.uns))
