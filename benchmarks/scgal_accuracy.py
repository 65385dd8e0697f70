"""Score `cc.tl.scgal` with its defaults: `python benchmarks/scgal_accuracy.py [TABLE ...]`."""

from dataclasses import fields
from itertools import combinations

import numpy as np
import pandas as pd
from _harness import load, print_tables
from _planted import plant
from anndata import AnnData

import cellclone as cc

LABELLED = ["sa501x3f", "ov2295", "sa501_dlp", "sa1035_dlp", "sa919_met", "s0e_seacon", "navin_t10"]


def labelled(name: str) -> AnnData:
    """Load a set with its published clones in `obs["clone"]`; SA501X3F loses X and Y, as in the paper."""
    dna = load(f"cn/{name}_dna")
    if name == "sa501x3f":
        dna = dna[:, ~dna.var["chromosome"].isin(["X", "Y"])].copy()
        dna.obs["clone"] = dna.obs["clone_reconstructed"]
    if name == "navin_t10":
        dna.obs["clone"] = dna.obs["group"]
    return dna


def fit(dna: AnnData, rna: AnnData | None = None, **options) -> pd.DataFrame:
    mdata = cc.pp.combine(dna=dna, rna=rna)
    # The default's clones do not depend on the embedding, so one epoch serves unless that is scored.
    cc.tl.scgal(mdata, **({} if "preset" in options else {"max_epochs": 1}) | options)
    dna = mdata["dna"]
    return dna.obs.assign(embedding=list(dna.obsm["X_scgal"]))


def score(obs: pd.DataFrame) -> float:
    return cc.metrics.ari(obs["clone"], obs["scgal"])


def silhouette(obs: pd.DataFrame) -> float:
    """Score how well the embedding alone separates the known clones."""
    return cc.metrics.silhouette(np.stack(obs["embedding"]), obs["clone"])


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
    fits = [fit(dna, rna, rng=seed) for seed in range(10)]
    return [{"seed": seed, "clones": obs["scgal"].nunique(), "ARI": score(obs)} for seed, obs in enumerate(fits)]


def real() -> list[dict]:
    rows = []
    for name in LABELLED:
        dna = labelled(name)
        fits = [fit(dna, rng=seed) for seed in range(3)]
        rows.append(
            {
                "set": name,
                "ARI": np.mean([score(obs) for obs in fits]),
                "between seeds": np.mean([cc.metrics.ari(a["scgal"], b["scgal"]) for a, b in combinations(fits, 2)]),
                "clones": [obs["scgal"].nunique() for obs in fits],
                "published": dna.obs["clone"].nunique(),
            }
        )
    return [*rows, {"set": "mean", **pd.DataFrame(rows)[["ARI", "between seeds"]].mean()}]


def halves() -> list[dict]:
    """Fit two disjoint halves of each tumour, and compare the labels that the two models give to all of its cells."""
    rows = []
    for name in LABELLED:
        dna = labelled(name)
        order = np.random.default_rng(0).permutation(dna.n_obs)
        references = [cc.tl.scgal(dna[np.sort(order[half::2])], copy=True) for half in range(2)]
        labels = [cc.tl.map_query(dna, fitted, key="scgal", copy=True).obs["scgal"] for fitted in references]
        rows.append({"set": name, "ARI between halves": cc.metrics.ari(*labels)})
    return [*rows, {"set": "mean", "ARI between halves": np.mean([row["ARI between halves"] for row in rows])}]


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
        row = {"threshold": field.name, "default": field.default, "lower": lower.mean(), "higher": higher.mean()}
        rows.append(row | {"largest loss of a set": (usual - np.minimum(lower, higher)).max()})
    return rows


def doubled() -> list[dict]:
    """Double 20 of 1,000 cells, and give 10 of them the loss of one copy of two arms."""
    rows = []
    for seed in range(10):
        dna = simulate(n_cells=1000, n_clones=1 + 2 * (seed % 2), rng=300 + seed)
        cells = np.flatnonzero(dna.obs["clone"] == "A")[:20]
        dna.X[cells] = np.minimum(2 * dna.X[cells], 11)
        dna.X[cells[:10]] = np.maximum(dna.X[cells[:10]] - np.abs(two_arms(seed)), 0)
        obs = fit(dna)
        found = (obs["scgal"] == obs["scgal"].iloc[cells[:10]].mode()[0]) & ~obs["scgal_outlier"]
        row = {"seed": seed, "of 10": found.iloc[cells[:10]].sum(), "in a clone of": found.sum()}
        rows.append(row | {"miscalls flagged": obs["scgal_outlier"].iloc[cells[10:]].sum()})
    return rows


def few_cells() -> list[dict]:
    """Fit 30 DNA cells with RNA cells that have the tumour's clones planted in them, with those shuffled, and alone."""
    rows, real_rna = [], load("cn/sa501x2b_rna")
    real_rna = real_rna[real_rna.obs["clone_clonealign"] == "A"].copy()
    for name in LABELLED[1:6]:
        dna = labelled(name)
        dna = dna[dna.obs["clone"].notna()].copy()
        planted = plant(dna, real_rna, 0.7, 0)["rna"]
        given = {"matching": planted, "shuffled": shuffled(planted, np.random.default_rng(0)), "none": None}
        samples = [
            dna[np.sort(np.random.default_rng(seed).choice(dna.n_obs, 30, replace=False))] for seed in range(10, 16)
        ]
        means = {kind: np.mean([score(fit(few.copy(), rna)) for few in samples]) for kind, rna in given.items()}
        rows.append({"set": name, **means})
    return [*rows, {"set": "mean", **pd.DataFrame(rows).drop(columns="set").mean()}]


def one_clone() -> list[dict]:
    return [
        {
            "cells": n_cells,
            "clones": [
                fit(simulate(n_cells=n_cells, n_clones=1, rng=seed))["scgal"].nunique() for seed in range(n_seeds)
            ],
        }
        for n_cells, n_seeds in ((100, 10), (1000, 10), (5000, 3), (20_000, 2))
    ]


def rare() -> list[dict]:
    """Give 10 of 1,000 cells two more events of a whole arm, beside one clone or three."""
    rows = []
    for seed in range(10):
        dna = simulate(n_cells=1000, n_clones=1 + 2 * (seed % 2), rng=100 + seed)
        change = two_arms(seed)
        cells = np.flatnonzero(dna.obs["clone"] == "A")[:10]
        dna.X[cells] = np.maximum(dna.X[cells] + change, 0)
        labels = fit(dna, rng=seed)["scgal"]
        found = labels == labels.iloc[cells].mode()[0]
        rows.append(
            {
                "seed": seed,
                "genome changed": np.mean(change != 0),
                "of 10": found.iloc[cells].sum(),
                "in a clone of": found.sum(),
            }
        )
    return rows


def rna() -> list[dict]:
    """Compare matching, shuffled and unrelated RNA with none, on SA501 and as the DNA gets noisier."""
    rng, other = np.random.default_rng(0), cc.datasets.simulate_clones(n_cells=10, rng=99)["rna"].copy()
    cases = {"SA501": [(labelled("sa501x3f"), load("cn/sa501x2b_rna"), load("cn/nci_n87_rna"))] * 3}
    for noise in (1, 8, 14, 20):
        tumours = [cc.datasets.simulate_clones(n_cells=200, noise=noise, rng=seed) for seed in range(30, 35)]
        cases[f"noise {noise}"] = [(tumour["dna"], tumour["rna"], other) for tumour in tumours]
    rows = []
    for case, runs in cases.items():
        fits = [
            [fit(dna, given, rng=seed, preset="default") for given in (None, own, shuffled(own, rng), unrelated)]
            for seed, (dna, own, unrelated) in enumerate(runs)
        ]
        for name, measure in {"ARI": score, "silhouette": silhouette}.items():
            means = np.mean([[measure(obs) for obs in run] for run in fits], axis=0)
            kinds = ["none", "matching", "shuffled", "another tumour's"]
            rows.append({"score": name, "case": case, **dict(zip(kinds, means, strict=True))})
    return sorted(rows, key=lambda row: row["score"])


def calibration(cells: str, fits: list[pd.DataFrame]) -> list[dict]:
    """Count a cell as right if it has the known label that is commonest in its clone."""
    labelled_fits = [obs[~obs["scgal_outlier"]].dropna(subset="clone").astype({"clone": str}) for obs in fits]
    pooled = pd.concat(
        obs.assign(right=obs["clone"] == obs.groupby("scgal", observed=True)["clone"].transform(lambda x: x.mode()[0]))
        for obs in labelled_fits
    )
    bands = pooled.groupby(pd.cut(pooled["scgal_confidence"], [0, 0.6, 0.8, 0.95, 0.99, 1]), observed=True)
    return [
        {
            "data": cells,
            "band": band,
            "cells": len(obs),
            "stated": obs["scgal_confidence"].mean(),
            "right": obs["right"].mean(),
        }
        for band, obs in bands
    ]


def confidence() -> list[dict]:
    """Compare stated and real chances on noisy tumours whose seeds played no part in tuning, and on the real sets."""
    noisy = [fit(simulate(n_cells=1000, noise=8, n_branch_events=1, rng=seed)) for seed in range(20, 25)]
    return calibration("simulated", noisy) + calibration("real", [fit(labelled(name)) for name in LABELLED])


def shapes() -> list[dict]:
    """Vary the tumour and the calls, on seeds that played no part in tuning."""
    cases = {
        "30 cells, 3 clones": {"n_cells": 30, "n_clones": 3},
        "12 clones, 1 event a branch": {"n_cells": 1000, "n_clones": 12, "n_branch_events": 1},
        "30 clones": {"n_cells": 1500, "n_clones": 30},
        "no event spans an arm": {"arm_share": 0, "n_branch_events": 1},
        "5 Mb bins": {"bin_size": 5_000_000},
        "20 kb bins, 100 cells": {"n_cells": 100, "bin_size": 20_000},
        "90% normal cells": {"normal_share": 0.9},
    }
    rows = []
    for case, options in cases.items():
        fits = [fit(simulate(rng=seed, **options)) for seed in range(70, 73)]
        counts = {"clones": [obs["scgal"].nunique() for obs in fits], "true": fits[0]["clone"].nunique()}
        rows.append({"case": case, "ARI": np.mean([score(obs) for obs in fits]), **counts})
    return rows


def outliers() -> list[dict]:
    shares = {"normal_share": 0.1, "s_phase_share": 0.15, "noisy_share": 0.03, "doubled_share": 0.05}
    fits = [fit(simulate(n_cells=1000, rng=seed, **shares)) for seed in range(5)]
    print("Clones, of 5:", [obs["scgal"].nunique() for obs in fits])
    flags = pd.concat(fits).groupby("kind", observed=True)[["scgal_outlier", "scgal_normal"]].mean()
    return flags.reset_index().to_dict("records")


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
                "set": name,
                "right label": np.mean(mapped["clone"].astype(str) == truth.astype(str)),
                "left-out flagged": novel[held[1::2]].mean(),
                "others flagged": novel[~held[1::2]].mean(),
            }
        )
    return rows


if __name__ == "__main__":
    tables = [sa501, real, halves, one_clone, rare, doubled, shapes, outliers, confidence, mapping]
    print_tables([*tables, few_cells, rna, sensitivity], __doc__)
