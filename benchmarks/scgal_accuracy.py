"""Score `cc.tl.scgal` with its defaults: `python benchmarks/scgal_accuracy.py [TABLE ...]`."""

from dataclasses import fields
from itertools import product

import numpy as np
import pandas as pd
from _harness import load, print_tables
from _planted import plant
from anndata import AnnData

import cellclone as cc

LABELLED = ["sa501x3f", "ov2295", "sa501_dlp", "sa1035_dlp", "sa919_met", "s0e_seacon", "navin_t10"]
FURTHER = ["navin_t16", "chisel_p2", "ov2295_cnrein"]


def labelled(name: str) -> AnnData:
    """Load a set with its published clones in `obs["clone"]`; SA501X3F loses X and Y, as in the paper."""
    dna = load(f"cn/{name}_dna")
    if name == "sa501x3f":
        dna = dna[:, ~dna.var["chromosome"].isin(["X", "Y"])].copy()
        dna.obs["clone"] = dna.obs["clone_reconstructed"]
    if name.startswith("navin"):
        dna.obs["clone"] = dna.obs["group"]
    return dna


def fit(dna: AnnData, rna: AnnData | None = None, **options) -> pd.DataFrame:
    mdata = cc.pp.combine(dna=dna, rna=rna)
    # The default's clones do not depend on the embedding, so one epoch serves.
    cc.tl.scgal(mdata, **({} if "preset" in options else {"max_epochs": 1}) | options)
    return mdata["dna"].obs


def score(obs: pd.DataFrame) -> float:
    return cc.metrics.ari(obs["clone"], obs["scgal"])


def simulate(**options) -> AnnData:
    return cc.datasets.simulate_clones(n_rna_cells=0, **options)["dna"]


def two_arms(seed: int) -> np.ndarray:
    """Return a gain or loss of each of two random arms."""
    donor = simulate(n_cells=2, n_clones=2, n_trunk_events=0, n_branch_events=1, arm_share=1, rng=seed)
    return donor.varm["true_states"]["A"].to_numpy(int) - donor.varm["true_states"]["B"].to_numpy(int)


def shuffled(rna: AnnData, rng: np.random.Generator) -> AnnData:
    """Shuffle each gene over the cells, which leaves no trace of the clones."""
    counts = rna.X.toarray() if hasattr(rna.X, "toarray") else rna.X
    return AnnData(rng.permuted(counts, axis=0), obs=rna.obs[[]], var=rna.var)


def sa501() -> list[dict]:
    dna, rna = labelled("sa501x3f"), load("cn/sa501x2b_rna")
    scores = [score(fit(dna.copy(), rna, rng=seed, preset="default")) for seed in range(10)]
    return [{"Seeds": len(scores), "Lowest ARI": min(scores)}]


def between_halves(dna: AnnData) -> float:
    """Fit two disjoint halves of a tumour, and compare the labels that the two models give to all of its cells."""
    order = np.random.default_rng(0).permutation(dna.n_obs)
    references = [cc.tl.scgal(dna[np.sort(order[half::2])], copy=True) for half in range(2)]
    return cc.metrics.ari(*(cc.tl.map_query(dna, half, key="scgal", copy=True).obs["scgal"] for half in references))


def tumour_row(name: str) -> dict:
    dna = labelled(name)
    halves, obs = between_halves(dna), fit(dna)
    counts = {"Cells": dna.n_obs, "Clones": obs["scgal"].nunique(), "Published": obs["clone"].nunique()}
    counts["Outliers"] = obs["scgal_outlier"].sum()
    return {"Set": name, **{key: f"{n:,}" for key, n in counts.items()}, "ARI": score(obs), "Between halves": halves}


def real() -> list[dict]:
    rows = [tumour_row(name) for name in LABELLED]
    return [*rows, {"Set": "Mean", **pd.DataFrame(rows)[["ARI", "Between halves"]].mean()}]


def further() -> list[dict]:
    return [tumour_row(name) for name in FURTHER]


def sensitivity() -> list[dict]:
    """Take each threshold at two thirds and at three halves of its default, and give the mean ARI of the real sets."""
    from cellclone._data.copy_numbers import read_copy_numbers
    from cellclone._data.scgal_input import dna_input
    from cellclone._models.scgal.discovery import find_clones
    from cellclone._models.scgal.model import read_dna
    from cellclone._models.scgal.thresholds import CloneThresholds

    sets = [
        (dna.obs["clone"], *read_dna(dna_input(dna, read_copy_numbers(dna), None))) for dna in map(labelled, LABELLED)
    ]

    def scores(thresholds: CloneThresholds) -> np.ndarray:
        fits = ((truth, genomes, find_clones(genomes, sites, thresholds)[0]) for truth, genomes, sites in sets)
        return np.array([cc.metrics.ari(truth, m.clone_of[m.place(cells.values).subclone]) for truth, cells, m in fits])

    usual, rows = scores(CloneThresholds()), []
    for field in (field for field in fields(CloneThresholds) if field.name != "rna_support"):
        values = [type(field.default)(field.default * factor) for factor in (2 / 3, 3 / 2)]
        lower, higher = (scores(CloneThresholds(**{field.name: value})) for value in values)
        row = {"Threshold": f"`{field.name}`", "Default": field.default, "Lower": lower.mean(), "Higher": higher.mean()}
        rows.append(row | {"Largest loss of a set": (usual - np.minimum(lower, higher)).max()})
    return rows


def plant_rare(n_cells: int, seed: int, doubled: bool) -> dict:
    """Give 1% of the cells two more events of an arm. If they are `doubled`, as many others are plain doubled calls."""
    dna = simulate(n_cells=n_cells, n_clones=1 + 2 * (seed % 2), rng=seed)
    clone, miscalls = np.flatnonzero(dna.obs["clone"] == "A")[: n_cells // 50].reshape(2, -1)
    change = two_arms(seed)
    if doubled:
        dna.X[[*clone, *miscalls]] = np.minimum(2 * dna.X[[*clone, *miscalls]], 11)
    dna.X[clone] = np.maximum(dna.X[clone] + (-np.abs(change) if doubled else change), 0)
    obs = fit(dna)
    found = ((obs["scgal"] == obs["scgal"].iloc[clone].mode()[0]) & ~obs["scgal_outlier"]).to_numpy()
    recall, precision = found[clone].mean(), found[clone].sum() / found.sum()
    flagged = obs["scgal_outlier"].iloc[miscalls].mean() if doubled else np.nan
    return {
        "found": min(recall, precision) > 0.5,
        "Recall": recall,
        "Precision": precision,
        "Miscalls flagged": flagged,
    }


def rare() -> list[dict]:
    rows = []
    for doubled, n_cells in product((False, True), (500, 1000, 3000)):
        runs = pd.DataFrame(plant_rare(n_cells, seed, doubled) for seed in range(n_cells, n_cells + 10))
        found = runs.pop("found")
        row = {"Clone": "Doubled" if doubled else "Plain", "Cells": f"{n_cells:,}", "Found": f"{found.sum()} of 10"}
        rows.append(row | runs[found].mean().to_dict())
    return rows


def few_cells() -> list[dict]:
    """Fit 30 DNA cells with RNA cells that have the tumour's clones planted in them, with those shuffled, and alone."""
    rows, real_rna = [], load("cn/sa501x2b_rna")
    real_rna = real_rna[real_rna.obs["clone_clonealign"] == "A"].copy()
    for name in LABELLED[1:6]:
        dna = labelled(name)
        dna = dna[dna.obs["clone"].notna()].copy()
        planted = plant(dna, real_rna, 0.7, 0)["rna"]
        given = {"Matching RNA": planted, "Shuffled": shuffled(planted, np.random.default_rng(0)), "None": None}
        samples = [
            dna[np.sort(np.random.default_rng(seed).choice(dna.n_obs, 30, replace=False))] for seed in range(10, 16)
        ]
        means = {kind: np.mean([score(fit(few.copy(), rna)) for few in samples]) for kind, rna in given.items()}
        rows.append({"Set": name, **means})
    return [*rows, {"Set": "Mean", **pd.DataFrame(rows).drop(columns="Set").mean()}]


def calibration(cells: str, fits: list[pd.DataFrame]) -> list[dict]:
    """Count a cell as right if it has the known label that is commonest in its clone."""
    labelled_fits = [obs[~obs["scgal_outlier"]].dropna(subset="clone").astype({"clone": str}) for obs in fits]
    pooled = pd.concat(
        obs.assign(right=obs["clone"] == obs.groupby("scgal", observed=True)["clone"].transform(lambda x: x.mode()[0]))
        for obs in labelled_fits
    )
    bands = pooled.groupby(pd.cut(pooled["scgal_confidence"], [0, 0.8, 0.99, 1]), observed=True)
    return [
        {
            "Tumours": cells,
            "Confidence": band,
            "Cells": f"{len(obs):,}",
            "Mean stated": float(obs["scgal_confidence"].mean()),
            "Right": obs["right"].mean(),
        }
        for band, obs in bands
    ]


def confidence() -> list[dict]:
    """Compare stated and real chances on noisy tumours whose seeds played no part in tuning, and on the real sets."""
    noisy = [fit(simulate(n_cells=1000, noise=8, n_branch_events=1, rng=seed)) for seed in range(20, 25)]
    return calibration("Simulated", noisy) + calibration("Real", [fit(labelled(name)) for name in LABELLED])


def shapes() -> list[dict]:
    """Vary the tumour and the calls, on seeds that played no part in tuning."""
    cases = {
        **{f"One clone of {n:,} cells": {"n_cells": n, "n_clones": 1} for n in (100, 1000, 20_000)},
        "30 cells, 3 clones": {"n_cells": 30, "n_clones": 3},
        "12 clones, 1 event a branch": {"n_cells": 1000, "n_clones": 12, "n_branch_events": 1},
        "30 clones": {"n_cells": 1500, "n_clones": 30},
        "No event spans an arm": {"arm_share": 0, "n_branch_events": 1},
        "5 Mb bins": {"bin_size": 5_000_000},
        "20 kb bins, 100 cells": {"n_cells": 100, "bin_size": 20_000},
        "90% normal cells": {"normal_share": 0.9},
    }
    rows = []
    for case, options in cases.items():
        fits = [fit(simulate(rng=seed, **options)) for seed in range(70, 73)]
        counts = {
            "True clones": fits[0]["clone"].nunique(),
            "Found": ", ".join(str(obs["scgal"].nunique()) for obs in fits),
        }
        rows.append({"Case": case, **counts, "ARI": np.mean([score(obs) for obs in fits])})
    return rows


def outliers() -> list[dict]:
    shares = {"normal_share": 0.1, "s_phase_share": 0.15, "noisy_share": 0.03, "doubled_share": 0.05}
    fits = [fit(simulate(n_cells=1000, rng=seed, **shares)) for seed in range(5)]
    kinds = pd.concat(fits).groupby("kind", observed=True)
    return [
        {"Cells": kind, "Flagged": obs["scgal_outlier"].mean(), "Normal": obs["scgal_normal"].mean()}
        for kind, obs in kinds
    ]


def mapping() -> list[dict]:
    """Fit every other cell, map the rest, and then do the same with the second largest clone left out."""
    rows = []
    for name, dna in {"simulated": simulate(n_cells=1000), **{name: labelled(name) for name in LABELLED[:3]}}.items():
        held = dna.obs["clone"] == dna.obs["clone"].value_counts().index[1]
        whole, partial, query = dna[::2].copy(), dna[::2][~held[::2]].copy(), dna[1::2].copy()
        truth = query.obs.pop("clone")
        for reference in (whole, partial):
            cc.tl.scgal(reference)
        mapped = cc.tl.map_query(query, whole, key="scgal", labels_key="clone", copy=True).obs
        novel = cc.tl.map_query(query, partial, key="scgal", copy=True).obs["scgal_novel"]
        rows.append(
            {
                "Set": name,
                "Right label": np.mean(mapped["clone"].astype(str) == truth.astype(str)),
                "Left-out clone flagged": novel[held[1::2]].mean(),
                "Others flagged": novel[~held[1::2]].mean(),
            }
        )
    return rows


if __name__ == "__main__":
    tables = [real, further, sa501, rare, shapes, outliers, confidence, mapping, few_cells, sensitivity]
    print_tables(tables, __doc__)
