"""What passes as copy numbers, and for how long a reader's record is believed."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc
from cellclone._data.binned import binned_anndata
from cellclone._data.copy_numbers import matrix_scale, read_copy_numbers
from cellclone._genome.builds import builds_agree
from cellclone._genome.coordinates import chromosomes


def states(seed=0, ploidy=2):
    """Half normal cells, and a clone with a gain and a loss."""
    copies = np.full((90, 300), float(ploidy))
    tumour = np.random.default_rng(seed).permutation(90)[:45]
    copies[tumour, :30] += 1
    copies[tumour, 30:50] -= 1
    return copies


def noisy(values, seed=0):
    return values * np.random.default_rng(seed).lognormal(0, 0.1, values.shape)


def as_read(values, scale):
    cells, bins = (pd.DataFrame(index=np.arange(size).astype(str)) for size in values.shape)
    return binned_anndata({"X": values.astype(np.float32)}, cells, bins, scale, None)


def in_some_cells(values, step, factor):
    values[::step] *= factor
    return values


CONVERSIONS = {
    "states": (lambda x: x, "copy_number"),
    "continuous": (noisy, "copy_number"),
    "haploid": (lambda x: x - 1, "copy_number"),
    "one failed cell": (lambda x: in_some_cells(noisy(x), 90, 0.5), "copy_number"),
    "ratios mostly 1": (lambda x: x / 2, "ratio"),
    "noisy ratios": (lambda x: noisy(x) / 2, "ratio"),
    "log ratios": (lambda x: np.log2(x / 2), "log2_ratio"),
    "log2 of copies + 1": (lambda x: np.log2(x + 1), "log_copies"),
    "the same, rounded": (lambda x: np.log2(x + 1).round(2), "log_copies"),
    "the same, triploid": (lambda x: np.log2(x + 2), "log_copies"),
    "the same, continuous": (lambda x: np.log2(noisy(x) + 1), "log_copies"),
    "log1p": (np.log1p, "log_copies"),
    "ratios in a third": (lambda x: in_some_cells(x, 3, 0.5), "mixed"),
    "reads in a tenth": (lambda x: in_some_cells(x, 10, 80), "mixed"),
    "deep reads": (lambda x: np.random.default_rng(0).poisson(50 * x), "reads"),
    "shallow reads": (lambda x: np.random.default_rng(0).poisson(2 * x), "reads"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("convert", "scale"), CONVERSIONS.values(), ids=CONVERSIONS)
def test_only_copy_numbers_pass_whatever_was_recorded_before_they_were_converted(convert, scale, seed):
    recorded = as_read(states(seed), "copy_number")
    recorded.X = convert(states(seed))
    for adata in (recorded, ad.AnnData(convert(states(seed)))):
        assert matrix_scale(adata) == scale
        if scale == "copy_number":
            read_copy_numbers(adata)
        else:
            with pytest.raises(ValueError, match=r"ratios|read counts|logarithms"):
                read_copy_numbers(adata)


def test_ratios_that_are_mostly_one_are_not_clustered():
    with pytest.raises(ValueError, match="ratios centred on 1"):
        cc.tl.scgal(ad.AnnData(states() / 2))


@pytest.mark.parametrize(
    ("values", "scale"),
    [(states(), "reads"), (states(), "ratio"), (noisy(states() / 2), "copy_number"), (states(0, 16), "copy_number")],
)
def test_a_recorded_scale_outlasts_filtering_and_saving(values, scale, tmp_path):
    as_read(values, scale)[10:60, 20:].copy().write_h5ad(tmp_path / "saved.h5ad")
    assert matrix_scale(ad.read_h5ad(tmp_path / "saved.h5ad")) == scale


@pytest.mark.parametrize(
    ("values", "scale", "convert"),
    [
        (states() / 2, "ratio", lambda x: 2 * x),
        (states() - 1, "ratio", lambda x: 2 * x),
        (noisy(states() - 1), "ratio", np.rint),
        (np.log2(states() / 2), "log2_ratio", lambda x: 2 * 2**x),
        (np.log(states() / 2), "ln_ratio", lambda x: 2 * np.exp(x)),
        (states() * 40, "reads", lambda x: x // 40),
    ],
)
def test_values_pass_once_they_are_converted_as_the_error_advises(values, scale, convert):
    adata = as_read(values, scale)
    with pytest.raises(ValueError, match=r"ratios|read counts"):
        read_copy_numbers(adata)
    adata.X = convert(adata.X)
    np.testing.assert_array_equal(read_copy_numbers(adata).read(), adata.X)


def test_one_huge_value_is_not_taken_for_read_counts():
    values = states()[:4]
    values[0, 7] = 255
    assert read_copy_numbers(ad.AnnData(values)).read().max() == 255
    values[0, 7] = 1e6
    with pytest.raises(ValueError, match="1,000,000 is too large for a copy number"):
        read_copy_numbers(ad.AnnData(values))


def test_builds_and_chromosomes_go_by_their_other_names():
    assert builds_agree("hs38DH", "GRCh38.p14", None, "unknown")
    assert builds_agree("human_g1k_v37", "hg19")
    assert not builds_agree("hs38DH", "hs37d5")
    accessions = ["NC_000001.11", "NC_000023.10", "NC_012920.1", "NC_000086.8", "NC_060946.1", "NT_187361.1"]
    assert list(chromosomes(accessions)) == ["1", "X", "MT", "X", "22", "NT_187361.1"]
