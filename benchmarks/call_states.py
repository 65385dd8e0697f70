"""Accuracy, time and memory of `pp.call_states`."""

import anndata as ad
import numpy as np
from _harness import hardware, load, measure, print_tables
from _reads import real_states, segment_ratios, sequence

import cellclone as cc

# The first five had no part in choosing the thresholds, and the last two a small one.
TUMOURS = ["sa501x3f", "sa501_dlp", "sa1035_dlp", "sa919_met", "nci_n87", "navin_t10", "s0e_seacon"]
DESIGNS = {
    "200 cells, 500k reads": {},
    "50k reads": {"depth": 5e4},
    "15k reads": {"depth": 1.5e4},
    "20 cells": {"n_cells": 20},
    "2,000 cells": {"n_cells": 2000},
    "overdispersed": {"dispersion": 0.3},
    "GC content unknown": {"known_gc": False},
    "15% in S phase, 5% empty": {"replicating": 0.15, "empty": 0.05},
    "5% doubled": {"doubled": 0.05},
    "segment ratios": {"depth": None},
}


def _simulate(name, n_cells=200, depth=5e5, known_gc=True, doubled=0.0, **noise):
    rng = np.random.default_rng(0)
    truth = real_states(name, n_cells, rng, normal=0.1)
    if doubled:
        # A doubled clone that has since lost one copy of a tenth of its genome.
        clone = 2 * np.median(truth.X, axis=0).round()
        clone[: truth.n_vars // 10] -= 1
        truth.X[: int(doubled * n_cells)] = clone.clip(0)
    data = segment_ratios(truth, rng) if depth is None else sequence(truth, rng, depth, **noise)
    if not known_gc:
        del data.var["gc"]
    return truth.X, data


def simulated():
    """Score reads and ratios drawn from the real states of other tumours."""
    for design, options in DESIGNS.items():
        scores = []
        for name in TUMOURS:
            truth, data = _simulate(name, **options)
            cc.pp.call_states(data)
            sound = data.obs["sound"].to_numpy()
            states, truth = data.layers["state"][sound], truth[sound]
            called = np.isfinite(states)
            ploidy_error = np.abs(np.where(called, states - truth, 0).sum(axis=1))
            right_ploidy = ploidy_error < 0.15 * (truth * called).sum(axis=1)
            scores.append([(states == truth)[called].mean(), right_ploidy.mean(), called.mean()])
        states, ploidy, called = np.transpose(scores)
        yield {
            "design": design,
            "states": states.mean(),
            "worst": states.min(),
            "in": TUMOURS[states.argmin()],
            "ploidy": ploidy.mean(),
            "called": called.mean(),
        }


def real():
    """Score the three sets that the thresholds were chosen on."""
    dna = load("cn/aneufinder_dna")
    cc.pp.call_states(dna, layer="reads")
    states = dna.layers["state"]
    yield {"measure": "AneuFinder's states, in called bins", "value": (states == dna.X)[np.isfinite(states)].mean()}
    yield {"measure": "wherever it calls a copy or more", "value": (states == dna.X)[dna.X > 0].mean()}
    yield {"measure": "in all bins, with masked ones as its 0", "value": (np.nan_to_num(states) == dna.X).mean()}
    yield {"measure": "in all bins, with masked ones as wrong", "value": (states == dna.X).mean()}
    yield {"measure": "masked bins", "value": np.isnan(states).mean()}

    dna = load("cn/ov2295_reads_dna")
    cc.pp.call_states(dna)
    published = dict.fromkeys("ABCD", 1.8) | dict.fromkeys("EF", 4.0) | dict.fromkeys("GHI", 3.5)
    errors = dna.obs["ploidy"] / dna.obs["clone"].astype(str).map(published) - 1
    yield {"measure": "OV2295 cells within 15% of their clone's ploidy", "value": (errors.abs() < 0.15).mean()}

    dna = load("cn/bl1_copykit_dna")
    cc.pp.call_states(dna)
    flat, tumour = dna.X.std(axis=1) < 0.05, dna.obs["kept_by_authors"].to_numpy(bool)
    yield {"measure": "flat BL1 cells that are diploid", "value": (abs(dna.obs["ploidy"][flat] - 2) < 0.1).mean()}
    yield {"measure": "median ploidy of BL1's tumour", "value": dna.obs["ploidy"][tumour].median()}


def _prepare(n_cells, n_bins):
    rng = np.random.default_rng(0)
    coarse = real_states("ov2295", n_cells, rng, normal=0.1)
    fine = np.linspace(0, coarse.n_vars - 1, n_bins).round().astype(int)
    starts = np.arange(n_bins) * 250_000 + 1
    var = coarse.var.iloc[fine].reset_index(drop=True).rename(index=str).assign(start=starts, end=starts + 249_999)
    reads = sequence(ad.AnnData(coarse.X.take(fine, axis=1), var=var), rng, 5e5)
    return lambda: cc.pp.call_states(reads)


def speed():
    """Time reads drawn from OV2295's cells, with GC content."""
    print(hardware())
    for size in [(1000, 6000), (10_000, 12_000)]:
        result = measure(_prepare, *size, warm_up=(20, 600))
        yield {"cells": size[0], "bins": size[1], "seconds": result.seconds, "peak GiB": result.peak_gib}


if __name__ == "__main__":
    print_tables([real, simulated, speed], __doc__)
