"""Simulate the DNA and RNA cells of a tumour with known clones."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike, NDArray

from .._data.multimodal import new_mudata
from .._data.options import check_count, check_number
from .._data.results import seed_from
from ._caller import Caller
from ._hg19 import MB, Genome
from ._sampling import check_share, draw_counts, gene_baseline, shuffled_groups, sparse_effects
from ._tumour import Tumour, grow_tumour

_KINDS = ["tumour", "normal", "s_phase", "noisy", "doubled"]
_NORMAL, _S_PHASE, _NOISY, _DOUBLED = range(1, len(_KINDS))
_BIN_SIZES = (10_000, 10 * MB)


def simulate_clones(
    *,
    n_cells: int = 500,
    n_clones: int = 4,
    n_rna_cells: int = 500,
    n_genes: int = 3000,
    bin_size: int = 500_000,
    noise: float = 1.0,
    proportions: ArrayLike | None = None,
    rna_proportions: ArrayLike | None = None,
    n_trunk_events: int = 25,
    n_branch_events: int = 3,
    arm_share: float = 0.4,
    normal_share: float = 0.0,
    s_phase_share: float = 0.0,
    noisy_share: float = 0.0,
    doubled_share: float = 0.0,
    dosage_share: float = 0.7,
    marker_share: float = 0.01,
    n_programmes: int = 5,
    depth: float = 5000,
    rng: int | np.random.Generator | None = 0,
) -> MuData:
    """Simulate the copy numbers and the expression of different cells of one tumour.

    The clones are the leaves of a random binary tree on the female hg19 genome. Their copy numbers pass through the
    errors of a caller: jittered breakpoints, miscalled segments, short miscalls, bins that mislead in many cells, and
    each cell's own gains and losses, in amounts that vary between cells. The clones do not depend on the number of
    cells or on the noise.

    Parameters
    ----------
    n_cells, n_clones, n_rna_cells, n_genes
        The size of the data. With `n_rna_cells=0` there is no "rna" modality.
    bin_size
        The length of a bin in bases, from 10 kb to 10 Mb. The default gives 6,087 bins.
    noise
        The rate of the caller's errors. 1 is like a DLP+ library, and 0 gives the true states.
    proportions, rna_proportions
        The clones' relative sizes among the DNA and the RNA cells. By default they fall gently, and RNA follows DNA.
    n_trunk_events, n_branch_events
        The gains and losses that all clones share, and those on each further branch. The trunk also has two focal
        amplifications and a homozygous deletion.
    arm_share
        The share of those events that span a whole arm. The rest span about 25 Mb.
    normal_share
        The share of DNA and of RNA cells that are diploid and not from the tumour.
    s_phase_share, noisy_share, doubled_share
        The shares of DNA cells that are replicating, of very poor quality, or called at twice their ploidy.
    dosage_share
        The share of genes whose expression is in proportion to their copy number.
    marker_share
        The share of genes that one clone expresses more or less for reasons other than dosage.
    n_programmes
        The number of expression programmes that vary between cells regardless of clone.
    depth
        The typical total count of an RNA cell.
    rng
        The seed or generator.

    Returns
    -------
    A MuData. Both modalities have coordinates in `var`, and the true clone ("A", "B", ... or "normal") in
    `obs["clone"]`.

    - "dna" has `uint8` states in `X`, `obs["kind"]` ("tumour", "normal", "s_phase", "noisy" or "doubled"),
      `varm["true_states"]` (a column for each clone), `uns["true_tree"]` (Newick) and `uns["true_events"]` (the clones
      that carry each event, its place and its change).
    - "rna" has CSR counts in `X`, `var["follows_dosage"]` and `var["marker_of"]`.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, proportions=[9, 1], n_rna_cells=0)
    >>> mdata["dna"].shape, mdata["dna"].obs["clone"].value_counts().to_dict()
    ((100, 6087), {'A': 90, 'B': 10})
    """
    check_count("n_clones", n_clones)
    check_count("n_genes", n_genes)
    check_count("n_branch_events", n_branch_events)
    check_count("n_rna_cells", n_rna_cells, 0)
    check_count("n_trunk_events", n_trunk_events, 0)
    check_count("n_programmes", n_programmes, 0)
    check_count("n_cells", n_cells, n_clones)
    check_count("bin_size", bin_size, _BIN_SIZES[0])
    if bin_size > _BIN_SIZES[1]:
        raise ValueError(f"`bin_size` must be at most {_BIN_SIZES[1]}, so that every arm has a bin, not {bin_size}.")
    check_number("noise", noise, allow_zero=True)
    check_number("depth", depth)
    odd_shares = {
        "normal_share": normal_share,
        "s_phase_share": s_phase_share,
        "noisy_share": noisy_share,
        "doubled_share": doubled_share,
    }
    for name, share in (
        odd_shares | {"arm_share": arm_share, "dosage_share": dosage_share, "marker_share": marker_share}
    ).items():
        check_share(name, share)
    if sum(odd_shares.values()) >= 1:
        raise ValueError(
            f"The shares {list(odd_shares)} must sum to less than 1, so that some plain tumour cells remain."
        )
    dna_weights = _weights("proportions", proportions, 1 / np.arange(2, n_clones + 2))
    rna_weights = _weights("rna_proportions", rna_proportions, dna_weights)

    tree_rng, dna_rng, rna_rng = np.random.default_rng(seed_from(rng)).spawn(3)
    genome = Genome(bin_size)
    tumour = grow_tumour(genome, n_clones, n_trunk_events, n_branch_events, arm_share, tree_rng)
    kind_shares = np.array([1 - sum(odd_shares.values()), *odd_shares.values()])
    mods = {"dna": _dna_cells(genome, tumour, n_cells, dna_weights, kind_shares, noise, dna_rng)}
    if n_rna_cells:
        genes, log_means = _genes(genome, tumour, n_genes, dosage_share, marker_share, rna_rng)
        programmes = sparse_effects((n_programmes, n_genes), 0.1, 0.4, rna_rng)
        clones = shuffled_groups(n_rna_cells, np.append(rna_weights * (1 - normal_share), normal_share), rna_rng)
        activity = rna_rng.standard_normal((n_rna_cells, n_programmes), np.float32)
        depths = depth * rna_rng.lognormal(0, 0.4, n_rna_cells)
        counts = draw_counts(
            lambda rows: log_means[clones[rows]] + activity[rows] @ programmes, depths, n_genes, rna_rng
        )
        mods["rna"] = AnnData(counts, obs=_cell_table("rna", tumour, clones), var=genes, uns={"genome": "hg19"})
    return new_mudata(mods)


def _weights(name: str, given: ArrayLike | None, default: NDArray[np.float64]) -> NDArray[np.float64]:
    weights = default if given is None else np.asarray(given, dtype=float)
    if weights.shape != default.shape or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError(f"`{name}` must hold one size of 0 or more for each of the {len(default)} clones.")
    return weights / weights.sum()


def _cell_table(mod: str, tumour: Tumour, clones: NDArray[np.intp]) -> pd.DataFrame:
    labels = pd.Categorical.from_codes(clones, [*tumour.names, "normal"]).remove_unused_categories()
    return pd.DataFrame({"clone": labels}, index=[f"{mod}_{i}" for i in range(len(clones))])


def _with_normal(tumour: Tumour) -> NDArray[np.int16]:
    return np.vstack([tumour.states, np.full_like(tumour.states[0], 2)])


def _dna_cells(
    genome: Genome,
    tumour: Tumour,
    n_cells: int,
    weights: NDArray[np.float64],
    kind_shares: NDArray[np.float64],
    noise: float,
    rng: np.random.Generator,
) -> AnnData:
    caller = Caller(genome, rng)
    kinds = shuffled_groups(n_cells, kind_shares, rng)
    clones = np.full(n_cells, len(weights))
    clones[kinds != _NORMAL] = shuffled_groups(int((kinds != _NORMAL).sum()), weights, rng)
    cell_noise = noise * rng.lognormal(0, 0.7, n_cells)
    cell_noise[kinds == _NORMAL] *= 0.3  # A stable genome has few changes of its own.
    cell_noise[kinds == _NOISY] += rng.uniform(15, 40, (kinds == _NOISY).sum())
    profiles = _with_normal(tumour)
    calls = caller.call(
        np.vstack([profiles, 2 * profiles]), clones + len(profiles) * (kinds == _DOUBLED), cell_noise, rng
    )
    for cell in np.flatnonzero(kinds == _S_PHASE):
        calls[cell] = caller.replicate(calls[cell], rng)
    return AnnData(
        calls,
        obs=_cell_table("dna", tumour, clones).assign(kind=pd.Categorical.from_codes(kinds, _KINDS)),
        var=genome.bins,
        varm={"true_states": pd.DataFrame(tumour.states.T.astype(np.uint8), genome.bins.index, tumour.names)},
        uns={"genome": "hg19", "true_tree": tumour.newick, "true_events": tumour.events},
    )


def _genes(
    genome: Genome, tumour: Tumour, n_genes: int, dosage_share: float, marker_share: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, NDArray[np.float32]]:
    """Place genes, unevenly as in a real genome, and return their log means in each clone and in normal cells."""
    starts, ends = genome.bins["start"].to_numpy(), genome.bins["end"].to_numpy()
    districts = np.arange(genome.n_bins) * genome.bin_size // (5 * MB)
    density = rng.gamma(1.5, size=districts.max() + 1)[districts] * (ends - starts + 1)
    bins = np.sort(rng.choice(genome.n_bins, n_genes, p=density / density.sum()))
    gene_starts = rng.integers(starts[bins], ends[bins] + 1)
    gene_ends = np.minimum(gene_starts + rng.lognormal(np.log(25_000), 1, n_genes).astype(int), ends[bins])
    follows = rng.permutation(n_genes) < round(dosage_share * n_genes)
    markers = np.flatnonzero(rng.permutation(n_genes) < round(marker_share * n_genes))
    marker_of = np.full(n_genes, -1)
    marker_of[markers] = rng.integers(len(tumour.names), size=len(markers))

    # Ambient RNA leaves a trace even of a deleted gene.
    log_means = gene_baseline(n_genes, rng) + follows * np.log(np.maximum(_with_normal(tumour)[:, bins], 0.1) / 2)
    log_means[marker_of[markers], markers] += rng.choice([-1, 1], len(markers)) * rng.uniform(0.7, 1.5, len(markers))
    log_means[-1] += sparse_effects((1, n_genes), 0.15, 1.0, rng)[0]  # Normal cells are of another type.
    genes = pd.DataFrame(
        {
            "chromosome": genome.bins["chromosome"].array[bins],
            "start": gene_starts,
            "end": gene_ends,
            "follows_dosage": follows,
            "marker_of": pd.Categorical.from_codes(marker_of, tumour.names),
        },
        index=[f"gene_{i}" for i in range(n_genes)],
    )
    return genes, log_means.astype(np.float32)
