import gzip
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellclone as cc
from cellclone._data.results import recorded_scale
from cellclone.io._tables import table as table_module

HEADER = "chr,start,end,state,cell_id\n"
STATES = np.array([[2, 3, 0, 12], [1, 1, 4, 2], [5, 2, 2, 11]])
BINS = [("1", 1, 500000), ("1", 500001, 1000000), ("2", 1, 500000), ("X", 1, 500000)]
ROWS = [
    f"{name},{start},{end},{state},cell-{cell}0\n"
    for cell, profile in enumerate(STATES)
    for (name, start, end), state in zip(BINS, profile, strict=True)
]
CLEAN = HEADER + "".join(ROWS)


def assert_clean(adata):
    np.testing.assert_array_equal(adata.X, STATES)
    assert list(adata.obs_names) == ["cell-00", "cell-10", "cell-20"]
    assert list(adata.var.itertuples(index=False, name=None)) == BINS
    assert adata.X.dtype == np.uint8


SAVED_AS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "aligned with spaces": lambda text: " " + text.replace(",", "   ").replace("\n", " \n "),
    "space after commas": lambda text: text.replace(",", ", "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "header in words": lambda text: text.replace(HEADER, "Chromosome,START,End ,State,Cell ID\n"),
    "title": lambda text: "Calls, by cell\n\nExported,2024,,,\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n2,", "\n\n,,,,\n  \n2,") + ",,,,\n\n",
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "by R": lambda text: HEADER + "".join(f"{n},{row}".replace("1000000", "1e+06") for n, row in enumerate(ROWS)),
    "decimal points": lambda text: text.replace(",cell-", ".0,cell-").replace("500000,", "500000.0,"),
    "thousands": lambda text: text.replace(",", "\t").replace("500000", "500,000").replace("1000000", "1 000 000"),
    "mixed spellings": lambda text: text.replace("\n1,", "\nChr1,", 3).replace("\nX", "\nchrx", 1),
    "from zero": lambda text: text.replace(",1,500000", ",0,500000").replace("500001", "500000"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(text_file, save):
    assert_clean(cc.io.read_hmmcopy(text_file(save(CLEAN))))


@given(st.permutations(ROWS), st.integers(40, 200))
def test_row_order_and_chunk_size_have_no_effect(tmp_path_factory, rows, chunk_bytes):
    path = tmp_path_factory.mktemp("shuffled") / "reads.csv.gz"
    path.write_bytes(gzip.compress(("A title\n\n" + HEADER + "".join(rows)).encode()))
    with mock.patch.multiple(table_module, _CHUNK_BYTES=chunk_bytes, _BYTES_PER_COLUMN=0):
        assert_clean(cc.io.read_hmmcopy(path))


@given(
    st.lists(st.lists(st.integers(0, 3) | st.just(300), min_size=12, max_size=12), min_size=1, max_size=4), st.randoms()
)
def test_segments_give_every_base_its_state(tmp_path_factory, profiles, random):
    rows = []
    for cell, profile in enumerate(profiles):
        starts = np.flatnonzero(np.diff(profile, prepend=-1))
        rows += [f"7,{a + 1},{b},{profile[a]},c{cell}\n" for a, b in zip(starts, [*starts[1:], 12], strict=True)]
    random.shuffle(rows)
    path = tmp_path_factory.mktemp("segments") / "segments.csv"
    path.write_text(HEADER + "".join(rows))
    pieces = cc.io.read_hmmcopy(path)
    np.testing.assert_array_equal(np.repeat(pieces.X, pieces.var["end"] - pieces.var["start"] + 1, axis=1), profiles)
    np.testing.assert_array_equal(cc.io.read_hmmcopy(path, bin_size=1).X, profiles)


@pytest.mark.parametrize("order", ["by cell", "by bin"])
@pytest.mark.parametrize("name_last", [True, False])
def test_a_file_cut_anywhere_in_its_last_group_of_rows_is_refused(text_file, order, name_last):
    lines = [HEADER, *(ROWS if order == "by cell" else sorted(ROWS, key=lambda row: row.split(",")[:2]))]
    if not name_last:
        lines = [",".join(np.roll(line.strip().split(","), 1)) + "\n" for line in lines]
    text = "".join(lines)
    group = len("".join(lines[: -4 if order == "by cell" else -3]))
    # A cut within the very last number leaves a complete table.
    for cut in range(group + 1, len(text) - (1 if name_last else 3)):
        with pytest.raises(ValueError, match=r"line \d+: .*truncated"):
            cc.io.read_hmmcopy(text_file(text[:cut]))


def test_a_shuffled_file_cut_within_a_line_is_refused(text_file):
    rows = [ROWS[place] for place in (7, 0, 9, 2, 1, 3, 5, 10)]
    with pytest.raises(ValueError, match=r"line 9: the file looks truncated.*in mid-line"):
        cc.io.read_hmmcopy(text_file((HEADER + "".join(rows)).strip()))


def test_truncated_gzip_is_refused(tmp_path):
    (tmp_path / "reads.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(ValueError, match=r"reads.csv.gz is truncated"):
        cc.io.read_hmmcopy(tmp_path / "reads.csv.gz")


@pytest.mark.parametrize("chunk_bytes", [30, 2**20])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,1,500000,2,cell-00", "cell 'cell-00' has a duplicate row for 1:1-500000; the other is on line 2"),
        ("2,500000,600000,2,cell-00", "cell 'cell-00' has a segment 2:500000-600000 that overlaps 2:1-500000.*line 4"),
        ("3,1,9,two,cell-00", "'two' in column 'state' is not a plain number"),
        ("3,1,9,inf,cell-00", "'inf' in column 'state' is not finite"),
        ("3,1,9,-1,cell-00", "'-1' in column 'state' is a negative value"),
        ("3,1,9.5,2,cell-00", "'9.5' in column 'end' is not a position"),
        ("3,1,500.000,2,cell-00", "'500.000' in column 'end' is not a position"),
        ("3,,9,2,cell-00", "a missing value in column 'start'"),
        ("3,9,8,2,cell-00", "'8' in column 'end' leaves the interval empty"),
        ("#REF!,1,9,2,cell-00", "'#REF!' in column 'chr' is not the name of a chromosome"),
        ("3,1,9,2,", "a missing value in column 'cell_id'"),
        ("3,1,9,2,cell,00", "expected 5 fields but found 6"),
    ],
)
def test_a_faulty_row_is_named_by_its_line(text_file, monkeypatch, chunk_bytes, row, message):
    monkeypatch.setattr(table_module, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(table_module, "_BYTES_PER_COLUMN", 0)
    path = text_file(HEADER + "".join(ROWS[:6]) + f"\n  \n# note\n{row}\n" + "".join(ROWS[6:]))
    with pytest.raises(ValueError, match=f"table.csv, line 11: {message}"):
        cc.io.read_hmmcopy(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN.replace("state", "call"), "no column named .*'state'.*'call'"),
        (CLEAN.replace("cell_id", "end"), "no column named 'cell_id'"),
        (CLEAN.replace("cell-10", "CELL-10", 1), "line 6: the names .* seem to be one cell"),
        (CLEAN.replace("2,cell-20", '2,"cell-20', 1), "line 11: a quotation mark is not closed"),
        (CLEAN + "4,9,99,45,Total\n", "line 14: the row 'Total'"),
        ("#CHR,START,END,CELL,HAP_CN\n1,0,5,a,1|1\n", "read_chisel"),
    ],
)
def test_a_faulty_table_is_refused(text_file, text, message):
    with pytest.raises(ValueError, match=message):
        cc.io.read_hmmcopy(text_file(text))


def test_absent_rows_and_missing_calls_are_nan(text_file):
    with pytest.warns(UserWarning, match="no row for 1 of its 12"):
        adata = cc.io.read_hmmcopy(text_file(CLEAN.replace(ROWS[5], "").replace(",12,", ",NA,")))
    assert np.argwhere(np.isnan(adata.X)).tolist() == [[0, 3], [1, 1]]


def test_other_columns_and_metrics(text_file, tmp_path):
    path = text_file(
        "chr,start,end,gc,reads,copy,state,A,B,cell_id\n1,1,9,-1,700,NA,2,1,1,c10\n1,1,9,-1,9,2.5,3,2,1,c2\n"
    )
    metrics = text_file("quality;cell_id;is_s_phase;call\n0,25;c10;TRUE;C1\n0,5;other;FALSE;NTC\n", "metrics.csv")
    with pytest.warns(UserWarning, match="no metrics for 1 cells, such as 'c2'"):
        cc.io.write_results(cc.io.read_hmmcopy(path, metrics=metrics, layers=["copy", "reads"]), tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    assert (list(adata.obs_names), adata.var["gc"].tolist()) == (["c2", "c10"], [-1])
    assert adata.obs.loc["c10"].tolist() == [0.25, True, "C1"]
    assert adata.obs.loc["c2"].isna().all()
    assert (adata.layers["reads"].dtype, adata.layers["cn_a"].tolist()) == (np.uint16, [[2], [1]])
    np.testing.assert_array_equal(adata.layers["copy"], [[2.5], [np.nan]])
    assert recorded_scale(adata, None) == "copy_number"
    assert recorded_scale(cc.io.read_hmmcopy(path, column="reads"), None) == "reads"
    with pytest.raises(ValueError, match="No cell of the calls"):
        cc.io.read_hmmcopy(text_file(CLEAN, "clean.csv"), metrics=metrics)


def test_a_grid_too_large_for_memory_is_refused(text_file):
    rows = "".join(f"1,1,{9_000_000 - cell},2,c{cell}\n" for cell in range(100_000))
    with pytest.raises(ValueError, match=r"100,000 cells by 9,000,000 features would need .* GiB.*bin_size"):
        cc.io.read_hmmcopy(text_file(HEADER + rows), bin_size=1)


def test_chisel_needs_pairs_of_uncorrected_alleles(text_file):
    with pytest.raises(ValueError, match="no column named 'hap_cn'"):
        cc.io.read_chisel(text_file("#CHR\tSTART\tEND\tCELL\tCORRECTED_HAP_CN\nchr1\t0\t5\ta\t1|1\n"))
    with pytest.raises(ValueError, match=r"line 2: '1\|' .* not a pair"):
        cc.io.read_chisel(text_file("#CHR\tSTART\tEND\tCELL\tHAP_CN\nchr1\t0\t5\ta\t1|"))


def test_medicc2_options(text_file):
    rows = [f"{name},chr1,10,20,2,1\n" for name in ("diploid", "internal_3", "internal_iliac", "blood")]
    path = text_file("sample_id,chrom,start,end,major,minor\n" + "".join(rows))
    adata = cc.io.read_medicc2(path, alleles=["major", "minor"], normal_name="blood")
    assert adata.to_df().to_dict() == {"1:11-20": {"diploid": 3, "internal_iliac": 3}}
    assert cc.io.read_medicc2(path, alleles=["major"]).to_df().to_dict() == {
        "1:11-20": {"blood": 2, "internal_iliac": 2}
    }


@pytest.mark.filterwarnings("ignore:.*neutral throughout")
class TestInferCNV:
    @staticmethod
    def table(*states):
        rows = (f"c{cell},{state},MYC,chr8,10,90\n" for cell, state in enumerate(states))
        return "cell_group_name,state,gene,chr,start,end\n" + "".join(rows)

    @pytest.mark.parametrize(
        ("states", "name", "copies"),
        [(range(1, 7), "genes.dat", [0, 1, 2, 3, 4, 6]), ([2, 3], "17_HMM_predHMMi6.pred_cnv_genes.dat", [1, 2])],
    )
    def test_the_third_of_six_states_is_neutral(self, text_file, states, name, copies):
        assert cc.io.read_infercnv(text_file(self.table(*states), name)).X[:, 0].tolist() == copies

    @pytest.mark.parametrize(
        ("states", "name", "message"),
        [
            ([1, 3], "genes.dat", "three-state"),
            ([1], "17_HMM_predHMMi3.pred_cnv_genes.dat", "three-state"),
            ([2, 7], "genes.dat", "line 3: '7' .* states, 1 to 6"),
        ],
    )
    def test_other_states_are_refused(self, text_file, states, name, message):
        with pytest.raises(ValueError, match=message):
            cc.io.read_infercnv(text_file(self.table(*states), name))

    def test_the_file_of_regions_points_to_that_of_genes(self, text_file):
        with pytest.raises(ValueError, match="pred_cnv_genes"):
            cc.io.read_infercnv(text_file(self.table(2).replace("gene,", "cnv_name,")))


@pytest.mark.parametrize(
    "header",
    ["ID chrom loc.start loc.end num.mark seg.mean", "sample chr start end n value", "clone chr start end n x"],
)
def test_segments_are_never_taken_for_a_wide_table(text_file, header):
    path = text_file(f"{header}\n7 1 1 500 10 2\n7 2 1 500 10 3\n")
    with pytest.raises(ValueError, match="read_hmmcopy"):
        cc.io.read_table(path)
    with pytest.raises(ValueError, match="`column=`"):
        cc.io.read_hmmcopy(path)
    assert cc.io.read_hmmcopy(path, column=header.split()[-1]).to_df().T.to_dict("list") == {"7": [2, 3]}


def test_points_separate_thousands_where_a_position_has_two(text_file):
    path = text_file("cell;chr;start;end;state\na;1;1;500.000;2\na;1;500.001;1.000.000;3\na;1;1.000.001;1.500.000;3\n")
    assert list(cc.io.read_hmmcopy(path).var["end"]) == [500_000, 1_000_000, 1_500_000]


class TestCellRanger:
    TOP = "#cellranger-dna 1.1.0\n#reference genome: /GRCh38\n#chrom\tstart\tend\tid\tcopy_number\tevent_confidence\n"
    SEGMENTS = ("0 40 0 2", "0 20 1 3", "0 40 2 1", "0 10 3 9", "0 40 4 9", "10 40 3 8", "20 40 1 4")
    BED = TOP + "".join("chr1\t{}000\t{}000\t{}\t{}\t50\n".format(*row.split()) for row in SEGMENTS)
    METRICS = "barcode,cell_id,is_noisy\nTTT-1,0,0\nAAA-1,1,1\nCCC-1,2,0\n"
    CELLS = pd.DataFrame([[2, 2], [3, 4], [1, 1]], ["TTT-1", "AAA-1", "CCC-1"], ["1:1-20000", "1:20001-40000"])

    def test_a_run_folder_gives_cells_by_barcode_without_nodes(self, text_file, tmp_path):
        (tmp_path / "outs").mkdir()
        bed = text_file(self.BED, "outs/s1_node_cnv_calls.bed")
        text_file(self.METRICS, "outs/s1_per_cell_summary_metrics.csv")
        for path in (tmp_path, tmp_path / "outs", bed):
            adata = cc.io.read_cellranger_dna(path)
            assert adata.to_df().to_dict("split") == self.CELLS.to_dict("split")
            assert adata.obs["is_noisy"].tolist() == [0, 1, 0]

    @pytest.mark.parametrize("top", [TOP, ""])
    def test_without_metrics_the_first_half_of_the_ids_are_cells(self, text_file, top):
        with pytest.warns(UserWarning, match="ids 0 to 2 are taken as cells"):
            adata = cc.io.read_cellranger_dna(text_file(self.BED.replace(self.TOP, top), "calls.bed"))
        np.testing.assert_array_equal(adata.X, self.CELLS)

    def test_ids_that_do_not_fit_are_refused(self, text_file):
        with pytest.raises(ValueError, match="cannot be told from tree nodes"):
            cc.io.read_cellranger_dna(text_file(self.BED.replace("\t4\t9", "\t7\t9"), "calls.bed"))
        with pytest.raises(ValueError, match="The metrics list 2 cells"):
            cc.io.read_cellranger_dna(text_file(self.BED, "calls.bed"), metrics=text_file(self.METRICS[:-10]))


def test_long_and_wide_tables_tell_starts_from_zero_by_one_rule(text_file):
    long = cc.io.read_hmmcopy(text_file(HEADER + "1,100,200,2,a\n1,200,300,3,a\n"))
    wide = cc.io.read_table(text_file("chr,start,end,a\n1,100,200,2\n1,200,300,3\n"))
    assert list(long.var_names) == list(wide.var_names) == ["1:101-200", "1:201-300"]


def test_a_gap_between_segments_is_missing(text_file):
    adata = cc.io.read_hmmcopy(text_file(HEADER + "1,1,30,2,NA\n1,1,10,3,b\n1,21,30,4,b\n"))
    np.testing.assert_array_equal(adata[["NA", "b"]].X, [[2, 2, 2], [3, np.nan, 4]])
