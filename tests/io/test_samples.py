"""The real samples of each format, against values looked up in the files."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc
from cellclone._data.results import recorded_scale

pytestmark = pytest.mark.filterwarnings(
    "ignore:Left out 18 groups", "ignore:The rows are tree nodes", "ignore:.*neutral throughout"
)


@pytest.fixture
def formats(data_dir):
    return data_dir / "formats"


def value_at(adata, cell, chromosome, position, layer=None):
    var = adata.var
    (place,) = np.flatnonzero((var["chromosome"] == chromosome) & (var["start"] <= position) & (position <= var["end"]))
    return (adata.X if layer is None else adata.layers[layer])[adata.obs_names.get_loc(cell), place]


# fmt: off
SAMPLES = [
    ("cellranger_dna", "cellranger_dna/LC003T_loupe_cnv.csv", (14, 617), "1:1-5120000", "Y:56320001-57227415"),
    ("table", "cellranger_dna/LC003T_loupe_cnv.csv", (32, 617), "1:1-5120000", "Y:56320001-57227415"),
    ("chisel", "chisel/calls.tsv", (2, 565), "1:1-5000000", "22:50000001-50818468"),
    ("chisel", "chisel/calls_cn_state.tsv", (40, 35), "6:1-5000000", "6:170000001-171115067"),
    ("ginkgo", "ginkgo/SegCopy", (3, 2665), "1:1-1838219", "Y:23256192-59373566"),
    ("hmmcopy", "hmmcopy/filtered_segs.csv", (12, 221), "1:1-12000000", "Y:1-59500000"),
    ("hmmcopy", "signals/ex_state_dat.tsv.gz", (3, 1007), "1:2000001-2500000", "3:196500001-197000000"),
    ("infercnv", "infercnv/17_HMM_predHMMi6.hmm_mode-cells.pred_cnv_genes.dat", (4, 766), "ENSG00000187608", None),
    ("medicc2", "medicc2/PTX005_final_cn_profiles.tsv", (3, 143), "1:762602-121350213", "22:16628769-49997909"),
    ("medicc2", "medicc2/PTX005_input_df.tsv", (3, 143), "1:762602-121350213", "22:16628769-49997909"),
    ("seacon", "seacon/SEACON_T10.tsv.gz", (12, 2532), "1:1000001-2000000", None),
    ("table", "infercnv/scRNA.inferCNV.txt", (5, 3571), "NOC2L", "VAMP7"),
    ("table", "scicone/test_inferred_cnvs.csv", (50, 1000), "0", "999"),
    ("table", "wide/SA501_total_merged_filtered_states.csv", (6, 3962), "1:3000001-3500000", "Y:21500001-22000000"),
    ("table", "wide/T16_cnv.csv", (2, 4884), "1:2500001-3000000", "22:50000001-50500000"),
    ("table", "wide/ltm_cn_matrix.csv.gz", (50, 6206), "1:1-500000", "Y:59000001-59500000"),
    ("table", "wide/medalt_scDNA.CNV.txt", (52, 200), "7:1442131-9450324", None),
    ("table", "wide/uber.SPA.seg.txt", (6, 1000), "1:1311585-1988508", None),
]
# fmt: on


@pytest.mark.parametrize(("reader", "name", "shape", "first", "last"), SAMPLES)
def test_sample_loads_and_saves(formats, tmp_path, reader, name, shape, first, last):
    adata = getattr(cc.io, f"read_{reader}")(formats / name, genome="hg19")
    assert (adata.shape, adata.var_names[0], adata.uns["genome"]) == (shape, first, "hg19")
    assert last in (None, adata.var_names[-1])
    assert adata.X.dtype == (np.uint8 if np.array_equal(adata.X, np.rint(adata.X)) else np.float32)
    cc.io.write_results(adata, tmp_path / "saved.h5ad")
    np.testing.assert_array_equal(ad.read_h5ad(tmp_path / "saved.h5ad").X, adata.X)


def test_old_hmmcopy_segments_give_copy_numbers_and_not_states_counted_from_one(formats):
    path = formats / "hmmcopy/filtered_segs.csv"
    for adata in (cc.io.read_hmmcopy(path), cc.io.read_hmmcopy(path, bin_size=500_000)):
        for row in pd.read_csv(path).sample(40, random_state=0).itertuples():
            for position in (row.start, row.end):
                assert value_at(adata, row.cell_id, row.chr, position) == row.integer_copy_number
    assert adata.n_vars == 6206


def test_signals_alleles_are_missing_where_the_file_has_only_a_total(formats):
    adata = cc.io.read_hmmcopy(formats / "signals/ex_state_dat.tsv.gz", layers=["copy"])
    first = [value_at(adata, "AT23998-A138956A-R03-C59", "1", 2000001, name) for name in (None, "cn_a", "cn_b", "copy")]
    assert first == pytest.approx([4, 3, 1, 4.97])
    assert value_at(adata, "AT23998-A138956A-R07-C31", "3", 197000000) == 5
    assert np.isnan(value_at(adata, "AT23998-A138956A-R07-C31", "3", 197000000, "cn_a"))


def test_chisel_gives_each_cells_own_calls(formats):
    path = formats / "chisel/calls.tsv"
    adata, table = cc.io.read_chisel(path), pd.read_csv(path, sep="\t")
    corrected = table[table["HAP_CN"] != table["CORRECTED_HAP_CN"]]
    assert len(corrected) == 97
    for chromosome, end, cell, pair in corrected[["#CHR", "END", "CELL", "HAP_CN"]].to_numpy():
        total, a, b = (value_at(adata, cell, chromosome[3:], end, layer) for layer in (None, "cn_a", "cn_b"))
        assert (f"{a}|{b}", total) == (pair, a + b)


def test_medicc2_output_holds_the_samples_of_its_input(formats):
    final = cc.io.read_medicc2(formats / "medicc2/PTX005_final_cn_profiles.tsv")
    table = pd.read_csv(formats / "medicc2/PTX005_input_df.tsv", sep="\t")
    assert set(final.obs_names) == set(table["sample_id"])
    for row in table.sample(40, random_state=0).itertuples():
        assert value_at(final, row.sample_id, str(row.chrom), row.end) == row.cn_a + row.cn_b


@pytest.mark.parametrize(
    ("name", "options", "transposed"),
    [
        ("ginkgo/SegCopy", {"sep": "\t", "index_col": [0, 1, 2]}, True),
        ("wide/uber.SPA.seg.txt", {"sep": "\t", "index_col": [0, 1, 2]}, True),
        ("wide/medalt_scDNA.CNV.txt", {"sep": "\t", "index_col": [0, 1]}, True),
        ("infercnv/scRNA.inferCNV.txt", {"sep": "\t"}, True),
        ("scicone/test_inferred_cnvs.csv", {"header": None}, False),
        ("wide/T16_cnv.csv", {"index_col": 0}, False),
    ],
)
def test_sorted_wide_samples_equal_the_file(formats, name, options, transposed):
    table, adata = pd.read_csv(formats / name, **options), cc.io.read_table(formats / name)
    table = table.T if transposed else table
    np.testing.assert_allclose(adata.X, table.to_numpy(), rtol=1e-6)
    assert list(adata.obs_names) == list(map(str, table.index))
    assert recorded_scale(adata, None) == ("ratio" if "uber" in name or "infer" in name[:5] else "copy_number")


def test_unsorted_wide_samples_keep_values_with_their_bins(formats):
    table = pd.read_csv(formats / "wide/ltm_cn_matrix.csv.gz", dtype={"chr": str})
    names = table["chr"] + ":" + table["start"].astype(str) + "-" + table["end"].astype(str)
    np.testing.assert_array_equal(
        cc.io.read_table(formats / "wide/ltm_cn_matrix.csv.gz")[:, names].X.T, table.iloc[:, 4:]
    )
    path = formats / "wide/SA501_total_merged_filtered_states.csv"
    table = pd.read_csv(path, index_col=0)
    names = [name.replace("_", ":", 1).replace("_", "-") for name in table.index]
    np.testing.assert_array_equal(cc.io.read_table(path)[:, names].X.T, table)


def test_loupe_and_infercnv_spot_values(formats):
    loupe = cc.io.read_cellranger_dna(formats / "cellranger_dna/LC003T_loupe_cnv.csv")
    assert value_at(loupe, "CACACTCGTGCTGTAT-1", "1", 5_120_001) == pytest.approx(3.6523438)
    genes = cc.io.read_infercnv(formats / "infercnv/17_HMM_predHMMi6.hmm_mode-cells.pred_cnv_genes.dat").to_df()
    assert (genes.loc["BC23209_C1_19x5", "ENSG00000187608"], genes.loc["BC23209_C1_20x6", "ENSG00000152583"]) == (1, 6)


def test_real_metrics_join_their_cells(formats, text_file):
    calls = text_file("cell_id,chr,start,end,state\nSA039-A108836B-R45-C05,1,1,9,2\n")
    obs = cc.io.read_hmmcopy(calls, metrics=formats / "hmmcopy/A108836B_metrics.csv").obs
    assert obs.iloc[0][["quality", "total_reads", "is_s_phase", "cell_call"]].tolist() == [0.996, 509193, False, "C1"]
    for name, n_cells in [("per_cell_summary_metrics.csv", 100), ("mkn45_per_cell_summary_metrics.csv", 10)]:
        bed = text_file("".join(f"1\t0\t20000\t{node}\t{node % 7}\t9\n" for node in range(2 * n_cells - 1)), "a.bed")
        adata = cc.io.read_cellranger_dna(bed, metrics=formats / "cellranger_dna" / name)
        assert list(adata.obs_names) == list(pd.read_csv(formats / "cellranger_dna" / name)["barcode"])
        np.testing.assert_array_equal(adata.X[:, 0], np.arange(n_cells) % 7)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("copykat/test_copykat_prediction.txt", "no column of numbers"),
        ("infercnv/test1.cell_groupings", "no column of numbers"),
        ("hmmcopy/A108836B_metrics.csv", "per-cell metrics"),
        ("cellranger_dna/per_cell_summary_metrics.csv", "per-cell metrics"),
        ("chisel/calls.tsv", "read_chisel"),
        ("signals/ex_state_dat.tsv.gz", "read_hmmcopy"),
        ("scgenome/OV_051_Medicc2_reduced.h5ad", "not a table"),
    ],
)
def test_samples_that_are_not_wide_tables_are_refused(formats, name, message):
    with pytest.raises(ValueError, match=message):
        cc.io.read_table(formats / name)


def test_scgenome_object_works_with_its_state_layer_and_not_with_its_reads(formats):
    adata = ad.read_h5ad(formats / "scgenome/OV_051_Medicc2_reduced.h5ad")
    # This sample came from MEDICC2, so it has its calls in X. One from HMMcopy has reads there.
    direct = cc.pp.qc_dna(adata, copy=True).obs["ploidy"]
    adata.layers["state"], adata.X = adata.X, np.random.default_rng(0).poisson(40 * adata.X).astype(np.float32)
    with pytest.raises(ValueError, match="layer='state'"):
        cc.pp.qc_dna(adata)
    pd.testing.assert_series_equal(cc.pp.qc_dna(adata, layer="state", copy=True).obs["ploidy"], direct)
    assert value_at(cc.pp.rebin(adata, layer="state"), adata.obs_names[0], "10", 101500001) == 3


def test_seacon_gives_both_alleles(formats):
    path = formats / "seacon/SEACON_T10.tsv.gz"
    adata = cc.io.read_seacon(path)
    for row in pd.read_csv(path, sep="\t").sample(40, random_state=0).itertuples():
        total, a, b = (value_at(adata, row.cell, row.chrom[3:], row.start, layer) for layer in (None, "cn_a", "cn_b"))
        assert (f"{a},{b}", total) == (row.hapCN, a + b)


def test_copykats_own_grid_keeps_every_bin(formats, tmp_path):
    table = pd.read_csv(formats / "copykat/DNA_hg20.csv.gz").astype("int64")
    table["AAACCTGCACCTTGAA"] = np.log(table["chrom"].map({1: 4, 2: 1}).fillna(2) / 2)
    table.to_csv(tmp_path / "bins.txt", sep="\t", index=False)
    adata = cc.io.read_table(tmp_path / "bins.txt", ploidy=2)
    assert adata.n_vars == len(table)
    assert [value_at(adata, adata.obs_names[0], name, 10**7) for name in "12X"] == pytest.approx([4, 1, 2])
