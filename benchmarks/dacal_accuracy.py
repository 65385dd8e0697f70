"""Score `cc.tl.dacal`: `python benchmarks/dacal_accuracy.py [TABLE ...]`."""

import warnings
from dataclasses import replace
from functools import cache
from itertools import combinations
from unittest.mock import patch

import _peers
import numpy as np
import pandas as pd
import scanpy as sc
from _harness import load, print_tables
from anndata import AnnData
from cellclone._models.dacal.recipe import PRESETS
from compare import TYPE_SETS
from scipy import sparse

import cellclone as cc
from cellclone._models.dacal import merging

REAL_SETS = [name for name in TYPE_SETS if not name.startswith("simulated")]
SEEDS = range(3)
RESOLUTIONS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.0, 1.5)


def fit(adata: AnnData, **options) -> AnnData:
    """Fit a copy that has no labels, and return its results beside the labels."""
    blind = AnnData(adata.X, obs=adata.obs[["batch"]], var=adata.var[[]])
    cc.tl.dacal(blind, batch_key="batch", **options)
    return AnnData(obs=blind.obs.assign(cell_type=adata.obs["cell_type"]), obsm=blind.obsm)


@cache
def fitted(name: str, seed: int) -> AnnData:
    return fit(load(f"rna/{name}"), rng=seed)


def ari(result: AnnData) -> float:
    return cc.metrics.ari(result.obs["cell_type"], result.obs["dacal"])


def subtype_f1(result: AnnData) -> float:
    return cc.metrics.f1(result.obs["cell_type"], result.obs["dacal_subtype"], matching="majority", min_cells=10)


def mixing(result: AnnData) -> float:
    return cc.metrics.batch_mixing(result.obsm["X_dacal"], result.obs["batch"], result.obs["cell_type"])


def with_mean(rows: list[dict]) -> list[dict]:
    return [*rows, {next(iter(rows[0])): "mean", **pd.DataFrame(rows).mean(numeric_only=True)}]


def real() -> list[dict]:
    rows = []
    for name in REAL_SETS:
        fits = [fitted(name, seed) for seed in SEEDS]
        labels = [result.obs["dacal"] for result in fits]
        rows.append(
            {
                "set": name,
                "ARI": np.mean([ari(result) for result in fits]),
                "between seeds": np.mean([cc.metrics.ari(*pair) for pair in combinations(labels, 2)]),
                "subtype F1": np.mean([subtype_f1(result) for result in fits]),
                "published": fits[0].obs["cell_type"].nunique(),
                "types": np.mean([found.nunique() for found in labels]),
                "most subtypes": max(result.obs["dacal_subtype"].nunique() for result in fits),
            }
        )
    return with_mean(rows)


def best_leiden(embedding: np.ndarray, truth: pd.Series) -> float:
    graph = _peers.neighbours(embedding)
    return max(cc.metrics.ari(truth, _peers.leiden(graph, resolution)) for resolution in RESOLUTIONS)


def tuned() -> list[dict]:
    """Judge the embedding alone, by Leiden at the resolution that suits each set's labels best."""
    rows = []
    for name in REAL_SETS:
        adata = load(f"rna/{name}")
        embeddings = {f"seed {seed}": fitted(name, seed).obsm["X_dacal"] for seed in SEEDS}
        embeddings["harmony"] = _peers.harmony(adata)
        rows.append({"set": name} | {key: best_leiden(x, adata.obs["cell_type"]) for key, x in embeddings.items()})
    return with_mean(rows)


def confidence() -> list[dict]:
    """Count the cells whose cluster is not the commonest one of their published type, or differs between seeds."""
    tables = []
    for name in REAL_SETS:
        obs, other = fitted(name, 0).obs, fitted(name, 1).obs
        named = pd.crosstab(obs["dacal"], obs["cell_type"]).idxmax(axis=1)[obs["dacal"]].to_numpy()
        usual = pd.crosstab(obs["dacal"], other["dacal"]).idxmax(axis=1)[obs["dacal"]].to_numpy()
        wrong = {"unlike its cluster": named != obs["cell_type"], "moves with the seed": usual != other["dacal"]}
        tables.append(pd.DataFrame({"confidence": obs["dacal_confidence"], **wrong})[obs["cell_type"].notna()])
    cells = pd.concat(tables)
    bands = cells.groupby(pd.cut(cells["confidence"], [0, 0.6, 0.8, 0.95, 0.99, 1]).rename("band"), observed=True)
    return bands.mean().assign(cells=bands.size()).reset_index().to_dict("records")


ABLATIONS = {
    "default": {},
    "no decoder": {"expression_weight": 0.0, "batch_weight": 0.0},
    "no adversary": {"adversary_weight": 0.0},
    "no prior": {"prior_weight": 0.0},
    "no training": {"max_epochs": 0},
    "the paper's adversary": {"aim_at_composition": False},
    "one shift a batch": {"neighbour_rounds": 0},
    "one shift a batch, no training": {"neighbour_rounds": 0, "max_epochs": 0},
    "free encoder": {"correcting": False, "latent_dim": 32, "expression_weight": 1.0},
    "unit variance": {"scale_power": 1.0},
    "no merging": {"merge": False},
}


def ablation() -> list[dict]:
    rows, sets = [], [load(f"rna/{name}") for name in REAL_SETS]
    for label, changes in ABLATIONS.items():
        with patch.dict(PRESETS, default=replace(PRESETS["default"], **changes)):
            fits = [fit(adata) for adata in sets]
        scores = {score.__name__: np.mean([score(result) for result in fits]) for score in (ari, subtype_f1, mixing)}
        rows.append({"recipe": label, **scores})
    return rows


def left_out() -> list[dict]:
    """Choose the two units of distinctness on six sets, and score the seventh."""
    scores = {}
    for units in [(merging._GAP * gap, merging._MARKERS * fold) for gap in (0.8, 1, 1.25) for fold in (0.8, 1, 1.25)]:
        with patch.multiple(merging, _GAP=units[0], _MARKERS=units[1]):
            scores["gap {:.1f}, markers {:.1f}".format(*units)] = [ari(fit(load(f"rna/{name}"))) for name in REAL_SETS]
    table = pd.DataFrame(scores, index=REAL_SETS)
    best = {name: table.drop(name).mean().idxmax() for name in REAL_SETS}
    return with_mean(
        [
            {"set": name, "chosen": units, "ARI": table.loc[name, units], "worst": table.loc[name].min()}
            for name, units in best.items()
        ]
    )


def further() -> list[dict]:
    """Compare with Harmony at its best single resolution, on altered sets and on one that scanpy ships."""
    rng, cases = np.random.default_rng(0), {}
    for name in REAL_SETS:
        adata = load(f"rna/{name}")
        shallow = adata.copy()
        shallow.X = sparse.csr_matrix(shallow.X).rint().astype(np.int64)
        shallow.X.data = rng.binomial(shallow.X.data, 0.25)
        types = adata.obs["cell_type"].value_counts().index
        cases |= {
            ("a quarter of the cells", name): adata[rng.random(adata.n_obs) < 0.25],
            ("a quarter of the counts", name): shallow[np.asarray(shallow.X.sum(axis=1)).ravel() > 0],
            ("without the commonest type", name): adata[adata.obs["cell_type"] != types[0]],
            ("the largest batch alone", name): adata[adata.obs["batch"] == adata.obs["batch"].mode()[0]],
        }
    blood = sc.datasets.pbmc68k_reduced().raw.to_adata()
    blood.X, blood.obs = blood.X.expm1(), blood.obs.assign(batch="one", cell_type=blood.obs["bulk_labels"])
    cases["pbmc68k_reduced", ""] = blood
    rows = []
    for (case, name), cells in cases.items():
        cells = cells.copy()
        peer = cc.metrics.ari(cells.obs["cell_type"], _peers.harmony_leiden(cells, resolution=0.2))
        rows.append({"case": case, "set": name, "dacal": ari(fit(cells)), "harmony-0.2": peer})
    return with_mean(rows)


def confounded() -> list[dict]:
    """Keep two common types each in its own half of the batches."""
    rows = []
    for name in REAL_SETS:
        adata = load(f"rna/{name}")
        types, batches = adata.obs["cell_type"], pd.Categorical(adata.obs["batch"]).codes % 2
        in_both = pd.crosstab(types, batches).min(axis=1).sort_values(ascending=False).index
        for first, second in combinations(in_both[:3], 2):
            result = fit(adata[~((types == first) & (batches == 1) | (types == second) & (batches == 0))].copy())
            shares = pd.crosstab(result.obs["cell_type"], result.obs["dacal"], normalize="index")
            whole, pair = fitted(name, 0), [first, second]
            usual = pd.crosstab(whole.obs["cell_type"], whole.obs["dacal"], normalize="index")
            rows.append(
                {
                    "case": f"{name}: {first}, {second}",
                    "overlap": shares.loc[pair].min().sum(),
                    "overlap with all cells": usual.loc[pair].min().sum(),
                    "mixing of the rest": mixing(result[~result.obs["cell_type"].isin(pair)]),
                    "mixing with all cells": mixing(whole[~whole.obs["cell_type"].isin(pair)]),
                }
            )
    return with_mean(rows)


def many_types() -> list[dict]:
    rows = []
    for seed in SEEDS:
        result = fit(cc.datasets.simulate_batches(n_cells=100_000, n_types=100, rarest_share=0.001, rng=seed))
        table = pd.crosstab(result.obs["cell_type"], result.obs["dacal"]).to_numpy()
        f1 = (2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True))).max(axis=1)
        rows.append({"simulation": seed, "ARI": ari(result), "types": table.shape[1], "F1 of the rarest": f1[-1]})
    return rows


def sizes() -> list[dict]:
    return [
        {"true types": n_types, "simulation": seed}
        | {
            n_cells: fit(cc.datasets.simulate_batches(n_cells=n_cells, n_types=n_types, n_batches=4, rng=seed))
            .obs["dacal"]
            .nunique()
            for n_cells in (2000, 200_000)
        }
        for n_types in (1, 10)
        for seed in SEEDS
    ]


def alpha() -> list[dict]:
    adata, rows = cc.datasets.simulate_batches(n_cells=32_000, n_types=10, n_batches=4), []
    for value in (1e-200, 1e-100, 1e-50, 1e-10, 1e-2, 1):
        result = fit(adata, alpha=value)
        truth, found = result.obs["cell_type"], result.obs["dacal"]
        scores = {score.__name__: score(truth, found) for score in (cc.metrics.nmi, cc.metrics.ari, cc.metrics.f1)}
        scores["silhouette"] = cc.metrics.silhouette(result.obsm["X_dacal"], found)
        rows.append({"alpha": f"{value:g}", **scores, "mean": np.mean([*scores.values()]), "types": found.nunique()})
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = [real, tuned, confidence, confounded, further, ablation, left_out, many_types, sizes, alpha]
    print_tables(tables, __doc__)
