import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, sparse

import cellclone as cc

NAMES = [*map(str, range(1, 19)), "X", "Y"]
PER_CHROMOSOME = 30
NORMAL = [2] * 18 + [1, 1]
NEAR_DIPLOID = [2, 2, 3, 2, 1, 2, 2, 3, 2, 2, 1, 2, 2, 2, 4, 2, 1, 2, 1, 1]
DOUBLED = [4, 3, 6, 4, 2, 4, 5, 6, 4, 4, 2, 3, 4, 4, 8, 4, 2, 4, 2, 2]
NEAR_TRIPLOID = [3, 3, 2, 4, 3, 3, 2, 3, 5, 3, 3, 2, 3, 4, 3, 3, 1, 3, 2, 1]


def genome(per_chromosome=PER_CHROMOSOME):
    starts = np.tile(np.arange(per_chromosome), len(NAMES)) * 1_000_000 + 1
    var = pd.DataFrame({"chromosome": np.repeat(NAMES, per_chromosome), "start": starts, "end": starts + 999_999})
    return var.rename(index=str)


def tumour(sizes=(15, 15, 4, 6), per_chromosome=PER_CHROMOSOME):
    clones = np.repeat([NORMAL, NEAR_DIPLOID, DOUBLED, NEAR_TRIPLOID], sizes, axis=0)
    return clones.repeat(per_chromosome, axis=1).astype(float)


def sequenced(copies, seed=0, depth=150, bias=1.0):
    rng = np.random.default_rng(seed)
    rates = bias * copies / copies.mean(axis=1, keepdims=True) * rng.lognormal(0, 0.2, (len(copies), 1))
    return ad.AnnData(rng.poisson(depth * rates), var=genome(copies.shape[1] // len(NAMES)))


def ratios_of(copies):
    return copies / copies.mean(axis=1, keepdims=True)


def called(adata, **options):
    return cc.pp.call_states(adata, copy=True, **options).layers["state"]


@pytest.mark.parametrize("seed", range(3))
def test_each_clone_gets_its_ploidy_and_states(seed):
    copies = tumour()
    reads = sequenced(copies, seed)
    before = reads.X.copy()
    cc.pp.call_states(reads)
    assert (reads.layers["state"] == copies).mean() > 0.99
    np.testing.assert_allclose(reads.obs["ploidy"], copies.mean(axis=1), atol=0.05)
    np.testing.assert_array_equal(reads.X, before)


@pytest.mark.parametrize("n_cells", [1, 2, 20])
@pytest.mark.parametrize("sex", [[1, 1], [2, 0]])
def test_flat_cells_are_diploid(n_cells, sex):
    copies = np.tile(np.repeat([2.0] * 18 + sex, PER_CHROMOSOME), (n_cells, 1))
    for adata in (sequenced(copies), ad.AnnData(ratios_of(copies) * 1.01, var=genome())):
        assert (np.nan_to_num(called(adata)) == copies).mean() > 0.99


@pytest.mark.parametrize("n_raised", range(0, 25, 5))
def test_deep_flat_cells_with_a_few_odd_bins_are_diploid(n_raised):
    bias = np.where(np.arange(len(genome())) < n_raised, 4 / 3, 1)
    states = called(sequenced(tumour((60, 0, 0, 0)), depth=5000, bias=bias))
    assert (np.median(states, axis=1) == 2).all()


@pytest.mark.parametrize("seed", range(3))
def test_shallow_cells_take_their_ploidy_from_their_group(seed):
    copies = tumour((0, 40, 40, 0), per_chromosome=100)
    reads = sequenced(copies, seed, depth=5)
    states = called(reads)
    assert (states == copies).mean() > 0.95


@pytest.mark.parametrize("known", [True, False])
def test_gc_bias_is_removed_even_without_gc_content(known):
    rng = np.random.default_rng(0)
    copies = tumour((20, 30, 0, 30))
    gc = ndimage.gaussian_filter1d(rng.normal(size=copies.shape[1]), 6) * 4 + rng.normal(0, 0.5, copies.shape[1])
    reads = sequenced(copies, depth=500, bias=np.exp(rng.normal(0.15, 0.08, (len(copies), 1)) * gc))
    if known:
        reads.var["gc"] = np.where(np.arange(len(gc)) == 7, -1, 41 + 4 * gc)
    assert (called(reads) == copies).mean() > 0.98


def test_gaps_and_poorly_mapped_bins_are_missing_but_deletions_are_zero():
    copies = tumour()
    copies[15:30, 100:110] = 0
    bias = np.ones(copies.shape[1])
    bias[40:48], bias[200] = 0, 0.4
    states = called(sequenced(copies, bias=bias))
    np.testing.assert_array_equal(np.isnan(states).any(axis=0), bias < 1)
    assert (states[15:30, 100:110] == 0).all()


def test_a_pile_up_of_reads_leaves_the_ploidy_alone():
    copies = tumour()
    bias = np.where(np.arange(copies.shape[1]) == 50, 300, 1)
    assert (called(sequenced(copies, bias=bias)) == copies).mean() > 0.99


def test_empty_cells_and_missing_values_get_no_call():
    copies = tumour()
    reads = sequenced(copies)
    reads.X = reads.X.astype(float)
    reads.X[0], reads.X[1], reads.X[2] = 0, np.nan, np.random.default_rng(0).poisson(0.3, reads.n_vars)
    reads.X[20, 10:80] = np.nan
    cc.pp.call_states(reads)
    missing = np.isnan(reads.X) | (np.arange(reads.n_obs) < 3)[:, None]
    np.testing.assert_array_equal(np.isnan(reads.layers["state"]), missing)
    assert (reads.layers["state"] == copies)[~missing].mean() > 0.99
    assert reads.obs["ploidy"].isna().tolist() == [True] * 3 + [False] * 37


def test_an_event_of_one_cell_is_kept():
    copies = tumour()
    copies[0, 70:85], copies[16, 300:312] = 1, 15
    states = called(sequenced(copies))
    assert (states[0, 70:85] == 1).all()
    assert np.abs(states[16, 300:312] - 15).max() <= 1


def test_fine_bins_keep_shared_breakpoints_to_the_bin():
    copies = tumour((0, 20, 0, 0), per_chromosome=450)
    copies[:, 101:233] = 3
    states = called(sequenced(copies, depth=30))
    np.testing.assert_array_equal(np.median(states, axis=0)[:450], copies[0, :450])


def test_reads_in_bins_of_unequal_length():
    copies = tumour()
    lengths = np.random.default_rng(0).integers(300_000, 1_000_000, copies.shape[1])
    reads = sequenced(copies, bias=lengths / 500_000)
    reads.var["end"] = reads.var["start"] + lengths - 1
    assert (called(reads) == copies).mean() > 0.99


@pytest.mark.parametrize("transform", [np.asarray, np.log2, np.log, lambda ratios: ratios**0.65])
def test_ratios_log_ratios_and_compressed_ratios_give_the_same_states(transform):
    copies = tumour()
    np.testing.assert_array_equal(called(ad.AnnData(transform(ratios_of(copies)), var=genome())), copies)


@pytest.mark.parametrize("power", [0.1, 0.25, 0.45])
@pytest.mark.parametrize("sizes", [(0, 30, 0, 0), (30, 0, 0, 10)])
def test_damped_ratios_are_refused(power, sizes):
    copies = tumour(sizes)
    noise = ndimage.uniform_filter1d(np.random.default_rng(0).normal(0, 0.05, copies.shape), 9, axis=1)
    adata = ad.AnnData(power * np.log2(ratios_of(copies)) + noise, var=genome())
    with pytest.raises(ValueError, match=r"damped.*cc\.tl\.infer_clones"):
        cc.pp.call_states(adata)
    assert "state" not in adata.layers


def test_counts_of_genes_are_refused():
    expression = np.random.default_rng(0).lognormal(0, 1.5, len(genome()))
    with pytest.raises(ValueError, match="infer_clones"):
        cc.pp.call_states(sequenced(tumour(), depth=30, bias=expression))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (tumour(), {}, "copy numbers already"),
        (np.zeros((5, 600)), {}, "all 0 or missing"),
        (np.zeros((5, 600)), {"scale": "reads"}, "no reads"),
        (np.eye(5, 600), {"scale": "reads"}, "Only 5 bins"),
        (tumour() - 2, {"scale": "reads"}, "negative or infinite"),
        (tumour(), {"scale": "counts"}, "`scale` must be"),
    ],
)
def test_other_input_is_refused_with_its_cause(values, options, message):
    with pytest.raises(ValueError, match=message):
        cc.pp.call_states(ad.AnnData(values, var=genome()), **options)


def test_only_its_own_results_are_replaced():
    reads = sequenced(tumour())
    reads.layers["state"] = np.ones(reads.shape)
    with pytest.raises(ValueError, match="key_added"):
        cc.pp.call_states(reads)
    cc.pp.call_states(reads, key_added="called")
    cc.pp.call_states(reads, key_added="called")
    assert (reads.layers["state"] == 1).all()
    assert (reads.layers["called"] == tumour()).mean() > 0.99


def test_every_container_gives_the_same_states(tmp_path):
    reads = sequenced(tumour())
    expected = called(reads)
    reads.write(tmp_path / "reads.h5ad")
    backed = ad.read_h5ad(tmp_path / "reads.h5ad", backed="r")
    cc.pp.call_states(backed)
    np.testing.assert_array_equal(backed.layers["state"], expected)
    layered = ad.AnnData(var=reads.var, obs=reads.obs, layers={"reads": sparse.csc_matrix(reads.X)})
    np.testing.assert_array_equal(called(layered, layer="reads"), expected)
    mdata = md.MuData({"dna": reads})
    cc.pp.call_states(mdata)
    np.testing.assert_allclose(mdata.obs["dna:ploidy"], expected.mean(axis=1), rtol=1e-6)


def test_more_cells_than_a_batch():
    copies = tumour((700, 700, 20, 700), per_chromosome=10)
    assert (called(sequenced(copies, depth=400)) == copies).mean() > 0.99


@settings(max_examples=5)
@given(st.integers(0, 2**16))
def test_the_order_of_bins_does_not_matter(seed):
    reads = sequenced(tumour((4, 4, 0, 4)), seed)
    order = np.random.default_rng(seed).permutation(reads.n_vars)
    np.testing.assert_array_equal(called(reads[:, order].copy()), called(reads)[:, order])


def test_reads_of_a_real_tumour_give_the_published_ploidies(real):
    dna = real("cn/ov2295_reads_dna")
    cc.pp.call_states(dna)
    ploidies = dict.fromkeys("ABCD", 1.8) | dict.fromkeys("EF", 4.0) | dict.fromkeys("GHI", 3.5)
    assert (abs(dna.obs["ploidy"] / dna.obs["clone"].astype(str).map(ploidies) - 1) < 0.15).mean() > 0.95


def test_real_reads_agree_with_another_caller(real):
    dna = real("cn/aneufinder_dna")
    # AneuFinder writes 0 in gaps.
    assert (np.nan_to_num(called(dna, layer="reads")) == dna.X).mean() > 0.95


def test_real_segment_ratios_give_diploid_normal_cells_and_a_polyploid_tumour(real):
    dna = real("cn/bl1_copykit_dna")[::3].copy()
    cc.pp.call_states(dna)
    assert (abs(dna.obs["ploidy"][dna.X.std(axis=1) < 0.05] - 2) < 0.05).mean() > 0.98
    assert dna.obs["ploidy"][dna.obs["kept_by_authors"].to_numpy(bool)].between(4, 5).mean() > 0.95
