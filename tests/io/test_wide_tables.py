import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import cellclone as cc
from cellclone._data.results import recorded_scale

CLEAN = "chr,start,end,a,b\n2,1,500000,2,3\n1,500001,1000000,0,4\n1,1,500000,1,5\n"
EXPECTED = {"1:1-500000": {"a": 1, "b": 5}, "1:500001-1000000": {"a": 0, "b": 4}, "2:1-500000": {"a": 2, "b": 3}}


def named(*bins):
    return ",a,b\n" + "".join(f"{name},{row}\n" for name, row in zip(bins, ["2,3", "0,4", "1,5"], strict=True))


SAVED_AS = {
    "clean": CLEAN,
    "spreadsheet": "Copy numbers;;;;\r\n;;;;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;;\r\n",
    "notes": "Chrom,START,End,width,a,note,b\n2,1,5e+05,9,2,x,3\n1,500001,1e6,9,0,,4\n1,1,500000,9,1,y,5",
    "row numbers": '"","chr","start","end","a","b"\n"1",2,1,500000,2,3\n"2",1,500001,1000000,0,4\n"3",1,1,500000,1,5\n',
    "bed coordinates": CLEAN.replace(",1,500000", ",0,500000").replace("500001", "500000"),
    "starts only": "chrom\tchrompos\ta\tb\n2\t1\t2\t3\n1\t500001\t0\t4\n1\t1\t1\t5\n",
    "underscores": named("2_1_500000", "1_500001_1e+06", "1_1_5e+05"),
    "colons": named('"chr2:1-500,000"', '"chr1:500,001-1,000,000"', '"CHR1:1-500,000"'),
    "names from zero": named("chr2:0-500000", "chr1:500000-1000000", "chr1:0-500000"),
    "short header": named("2_1_500000", "1_500001_1000000", "1_1_500000")[1:].replace(",", " "),
    "cells in rows": "cell,chr2:1-500000,chr1:500001-1000000,chr1:1-500000,ploidy\na,2,0,1,1.5\nb,3,4,5,4\n",
    "mangled by R": ",X2_1_500000,chr1.500001.1e.06,X1.1.500000\na,2,0,1\nb,3,4,5\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(text_file, text):
    adata = cc.io.read_table(text_file(text))
    assert list(adata.to_df().to_dict().items()) == list(EXPECTED.items())
    assert (adata.X.dtype, recorded_scale(adata, None)) == (np.uint8, "copy_number")


@hypothesis_settings(max_examples=150)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=5),
        elements=st.sampled_from([0, 1, 2, 3, 2.5, 300, np.nan]),
    ),
    st.sampled_from(["columns", "row names", "column names"]),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), (" ", ".")]),
    st.sampled_from(["", "NA"]),
    st.sampled_from(["table.txt", "table.gz"]),
)
def test_round_trip(tmp_path_factory, values, layout, marks, missing, name):
    bins = pd.DataFrame(
        [("X", 10 * n + 1, 10 * n + 10) for n in range(values.shape[1])], columns=["chr", "start", "end"]
    )
    names = [f"X:{start}-{end}" for _, start, end in bins.to_numpy()]
    table = pd.DataFrame(values, [f"s{n}" for n in range(len(values))], names)
    saved = {"columns": table.T.set_axis(pd.MultiIndex.from_frame(bins)), "row names": table.T, "column names": table}
    path = tmp_path_factory.mktemp("wide") / name
    saved[layout].to_csv(path, sep=marks[0], decimal=marks[1], na_rep="NA" if marks[0] == " " else missing)
    adata = cc.io.read_table(path)
    np.testing.assert_array_equal(adata.X, values)
    assert (list(adata.obs_names), list(adata.var_names)) == (list(table.index), names)


@pytest.mark.parametrize(
    ("text", "cells", "shape"),
    [
        ("2,2,3\n1,2,2\n", ["0", "1"], (2, 3)),
        (",2,2\n1,2,2\n", ["0", "1"], (2, 3)),
        ("A title\n2,2,3\n1,2,2\n", ["0", "1"], (2, 3)),
        ("s1,2,2,3\ns2,1,2,2\n", ["s1", "s2"], (2, 3)),
        (",0,1,2\ns1,2,2,3\ns2,1,2,2\n", ["s1", "s2"], (2, 3)),
        (",0,1,2\n0,2,2,3\n1,1,2,2\n", ["0", "1"], (2, 3)),
        ("0,1,2,3,4,5\n2,2,2,2,2,2\n", ["0"], (1, 6)),
        ("well,1:1-5,1:6-9\n07,2,2\n101,2,3\n", ["07", "101"], (2, 2)),
        ("id,MYC,TP53,KRAS\n07,2,2,2\n101,2,3,2\n", ["07", "101"], (2, 3)),
        ("cell,MYC,CHRM3-1\nx,2,2\n", ["x"], (1, 2)),
        ("V1,V2,V3\n2,2,3\n1,2,2\n", ["0", "1"], (2, 3)),
        (",bin0,bin1,bin2\ns1,2,2,3\ns2,1,2,2\n", ["s1", "s2"], (2, 3)),
        ("AAACCTGA,AAACGGGT\n2,1\n2,2\n3,2\n", ["AAACCTGA", "AAACGGGT"], (2, 3)),
        ('"s1" "s2"\n"TP73" 1 1.1\n"MYC" 0.9 1\n"KRAS" 1 1\n', ["s1", "s2"], (2, 3)),
        ("gene,s1,s2\ng,2,1\ng,2,2\nh,3,2\n", ["s1", "s2"], (2, 3)),
        ("chr1\t0\t5000\t2\t3\nchr1\t5000\t9000\t2\t2\nchr2\t0\t5000\t1\t1\n", ["0", "1"], (2, 3)),
        ("chr,start,end,1,2\n1,1,5,2,3\n1,6,9,2,2\n2,1,5,1,1\n", ["1", "2"], (2, 3)),
        (",1_2_3,1_2_4\n1_1_5000,2,2\n1_5001_9000,2,2\n2_1_5000,2,2\n", ["1_2_3", "1_2_4"], (2, 3)),
    ],
)
def test_cells_are_found_without_being_told(text_file, text, cells, shape):
    adata = cc.io.read_table(text_file(text))
    assert (list(adata.obs_names), adata.shape) == (cells, shape)


def test_options_settle_what_a_table_does_not_show(text_file):
    path = text_file(",p,q\nr,1,2\ns,3,4\nt,5,6\n")
    with pytest.raises(ValueError, match="cells='rows'"):
        cc.io.read_table(path)
    assert cc.io.read_table(path, cells="rows").X.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert cc.io.read_table(path, cells="columns").X.tolist() == [[1, 3, 5], [2, 4, 6]]
    assert list(cc.io.read_table(text_file("7,9\n1,2\n"), header=True, cells="columns").obs_names) == ["7", "9"]
    assert cc.io.read_table(text_file("0,1,2,3,4,5\n2,2,2,2,2,2\n"), header=False).n_obs == 2
    assert cc.io.read_table(text_file(",a\nchr1:100-200,2\n"), zero_based=True).var_names[0] == "1:101-200"
    assert cc.io.read_table(text_file("chr,pos,a\n1,100,2\n1,200,3\n"), zero_based=True).var_names[0] == "1:101-200"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,1,500000,2,2\n", "line 5: the bin 1:1-500000 is a duplicate of 1:1-500000 on line 4"),
        (CLEAN + "2,400000,600000,2,2\n", "line 5: the bin 2:400000-600000 overlaps 2:1-500000 on line 2"),
        (CLEAN + "3,9,5,2,2\n", "line 5: the bin 3:9-5 ends before it starts"),
        (CLEAN + "3,1,5", "line 5: expected 5 fields but found 3.*truncated"),
        (CLEAN + "3,1,5,2,#DIV/0!\n", "line 5: '#DIV/0!' in column 'b' is not a plain number"),
        (CLEAN.replace(",", ";") + "3;1;5;1,234;2\n", "line 5: '1,234' in column 'a' is not a plain number"),
        (CLEAN.replace("a,b", "a,a"), "line 1: the cell 'a' is a duplicate"),
        (CLEAN.replace("a,b", ",b"), "line 1: a cell has no name"),
        (named("1_1_5", "1_6_9", "1_10-"), "line 4: a bin has no coordinates"),
        (",1:1-5,1:6-9\na,2,2\nb,2,2\na,1,1\n", "line 4: the cell 'a' is a duplicate of one on line 2"),
        (",1:1-5,1:6-9\na,2,2\nb,2,2\nTotal,4,4\n", "line 4: the row 'Total'"),
        ("chr,start,end,a,b,Mean\n1,1,5,2,4,3\n", "line 1: the column 'Mean'"),
        ("cell,call\na,diploid\n", "no column of numbers"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place(text_file, text, message):
    with pytest.raises(ValueError, match=message):
        cc.io.read_table(text_file(text))


def test_other_encodings_and_absent_files_are_refused(tmp_path):
    (tmp_path / "table.txt").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        cc.io.read_table(tmp_path / "table.txt")
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        cc.io.read_table(tmp_path / "absent.csv")


def test_ratios_are_converted_only_with_a_ploidy(text_file):
    ratios = text_file("chrom,chrompos,abspos,a,b\n1,1,1,1,0.5\n1,101,101,1.5,1\n23,1,201,0.5,1\n")
    kept = cc.io.read_table(ratios)
    assert (kept.X[0].tolist(), recorded_scale(kept, None)) == ([1, 1.5, 0.5], "ratio")
    assert list(kept.var_names) == ["1:1-100", "1:101-200", "X:1-100"]
    converted = cc.io.read_table(ratios, ploidy={"b": 4, "a": 2})
    assert (converted.X.tolist(), recorded_scale(converted, None)) == ([[2, 3, 1], [2, 4, 4]], "copy_number")
    assert cc.io.read_table(ratios, genome="canFam3").var_names[-1] == "23:1-100"
    for ploidy in ({"a": 2}, 0, np.nan, "two"):
        with pytest.raises(ValueError, match="`ploidy` must be a number above 0"):
            cc.io.read_table(ratios, ploidy=ploidy)
    with pytest.raises(ValueError, match="scale of these values is copy_number"):
        cc.io.read_table(text_file(CLEAN), ploidy=2)
    logs = text_file(",a\n1:1-5,-1\n1:6-9,1\n")
    assert cc.io.read_table(logs, scale="log2_ratio", ploidy=2).X.tolist() == [[1, 4]]


def test_copykat_bins_end_at_their_position_and_its_genes_may_overlap(text_file):
    bins = cc.io.read_table(text_file("chrom\tchrompos\tabspos\tAAAC.1\n1\t900\t900\t-0.1\n1\t1200\t1200\t0.2\n"))
    assert (list(bins.var_names), recorded_scale(bins, None)) == (["1:1-900", "1:901-1200"], "ln_ratio")
    header = "abspos,chromosome_name,start_position,end_position,ensembl_gene_id,hgnc_symbol,band,AAAC.1\n"
    genes = cc.io.read_table(text_file(header + "9,23,50,90,ENSG2,B,q1,0.5\n7,23,10,60,ENSG1,A,q1,-0.5\n"))
    assert genes.to_df().to_dict("split") == {"index": ["AAAC.1"], "columns": ["A", "B"], "data": [[-0.5, 0.5]]}
    assert genes.var.loc["A", ["chromosome", "start", "end", "ensembl_gene_id"]].tolist() == ["X", 10, 60, "ENSG1"]


@pytest.mark.parametrize("features", ["1:1-5,1:6-9", "MYC,TP53"])
def test_numbers_that_describe_the_cells_are_not_copy_numbers(text_file, features):
    adata = cc.io.read_table(text_file(f"cell,clone,ploidy,{features}\na,1,2.5,2,3\nb,2,3,2,4\n"))
    assert (adata.X.tolist(), list(adata.var_names)) == ([[2, 3], [2, 4]], features.split(","))
    assert adata.obs.to_dict("list") == {"clone": [1, 2], "ploidy": [2.5, 3]}


def test_names_are_never_taken_for_annotations_or_missing_values(text_file):
    genes = cc.io.read_table(text_file("cell,TP53,GC,arm,END\nNA,1,2,3,2\nNone,2,2,2,2\n"))
    assert (list(genes.obs_names), list(genes.var_names)) == (["NA", "None"], ["TP53", "GC", "arm", "END"])
    assert list(cc.io.read_table(text_file("gene,a,b\nnan,1,2\nna,2,2\nbin,3,2\n")).var_names) == ["nan", "na", "bin"]
    assert list(cc.io.read_table(text_file("cell,1:1-5\n1.1,2\n1.10,2\n01,2\n")).obs_names) == ["1.1", "1.10", "01"]


def bins_by_cells(cells):
    ends = np.arange(1, 31) * 1000
    return pd.DataFrame({"chr": 1, "start": ends - 999, "end": ends} | dict.fromkeys(cells, np.resize([2, 2, 3], 30)))


@pytest.mark.parametrize(
    ("cells", "name", "values"),
    [
        (["a", "b"], "n_reads", 3),
        (["a", "b"], "library", 8114),
        (["a", "b"], "k100", 0.97),
        (["a", "b"], "keep", np.resize([0, 0, 1], 30)),
        (["s1", "s2", "s3"], "consensus", 2),
        (["AAACCTGA", "AAACGGGT"], "bulk", 2),
    ],
)
def test_an_unclear_column_is_named_and_never_becomes_a_cell(text_file, cells, name, values):
    path = text_file(bins_by_cells(cells).assign(**{name: values}).to_csv(index=False))
    with pytest.raises(ValueError, match=rf"\['{name}'\] are unlike the others.*`annotations=`"):
        cc.io.read_table(path)
    adata = cc.io.read_table(path, annotations=[name])
    assert (list(adata.obs_names), name in adata.var) == (cells, True)
    assert list(cc.io.read_table(path, annotations=[]).obs_names) == [*cells, name]


def test_a_failed_cell_is_still_a_cell_and_a_total_is_not_a_gene(text_file):
    assert cc.io.read_table(bins_by_cells(["s1", "s2"]).assign(s3=0, s4=40, s5=np.nan)).n_obs == 5
    with pytest.raises(ValueError, match="total_counts"):
        cc.io.read_table(text_file("cell,total_counts,MYC,TP53\na,900,2,3\n"))


@pytest.mark.parametrize("bins", [["1_1_500", "GL000192.1_1_500"], ["chr1:1-500", "chr2:1-500", "KI270728.1_1_500"]])
def test_bins_on_contigs_stay_bins(text_file, bins):
    adata = cc.io.read_table(text_file(f"cell,{','.join(bins)},quality\na{',2' * len(bins)},0.9\n"))
    assert (adata.n_vars, list(adata.obs), adata.var["chromosome"].iloc[-1]) == (len(bins), ["quality"], bins[-1][:10])


FRAME = pd.DataFrame(
    {"a": [2, 0, 1], "b": [3, 4, 5]},
    pd.MultiIndex.from_tuples([(2, 1, 500000), (1, 500001, 10**6), (1, 1, 500000)], names=["chr", "start", "end"]),
)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.reset_index(), FRAME.astype(float), FRAME.T, FRAME.T.rename_axis("cell"), pd.DataFrame(EXPECTED)],
)
def test_a_data_frame_reads_as_its_file_does(text_file, frame):
    before = frame.copy()
    for source in (frame, text_file(frame.to_csv())):
        adata = cc.io.read_table(source)
        assert list(adata.to_df().to_dict().items()) == list(EXPECTED.items())
    pd.testing.assert_frame_equal(frame, before)


def test_a_fault_in_a_data_frame_is_named_by_its_row():
    with pytest.raises(ValueError, match="The data frame, row 2: 'x' in column 'b'"):
        cc.io.read_table(FRAME.assign(b=[3, "x", 5]))
    with pytest.raises(ValueError, match="apply to files"):
        cc.io.read_table(FRAME, sep=",")


def test_options_say_how_a_file_is_written(text_file):
    path = text_file('chr|start|end|"made by\nchr|start|end|a\n1|1|500.000|1,234\n')
    with pytest.raises(ValueError, match="`sep=`"):
        cc.io.read_table(path)
    adata = cc.io.read_table(path, sep="|", decimal=",", skiprows=1)
    assert (adata.var_names[0], adata.X[0, 0]) == ("1:1-500000", pytest.approx(1.234))
    assert cc.io.read_table(text_file('gene,a\ng,"1,234"\n'), decimal=".").X[0, 0] == 1234
    for option in ({"sep": r"\s+"}, {"decimal": ";"}, {"skiprows": -1}):
        with pytest.raises(ValueError, match=f"`{next(iter(option))}` must be"):
            cc.io.read_table(path, **option)


def test_reads_come_back_as_they_are_with_gc(text_file):
    adata = cc.io.read_table(text_file("chr,start,end,GC,a,b\n1,1,5,0.4,310,520\n1,6,9,0.5,290,480\n"))
    assert (adata.X.tolist(), adata.var["gc"].tolist()) == ([[310, 290], [520, 480]], [0.4, 0.5])
    assert recorded_scale(adata, None) == "reads"


@pytest.mark.parametrize(("name", "kind"), [("a.xlsx", "spreadsheet"), ("a.ZIP", "archive"), ("a.csv.xz", "archive")])
def test_other_kinds_of_file_are_named(text_file, name, kind):
    with pytest.raises(ValueError, match=kind):
        cc.io.read_table(text_file("PK", name))


def test_the_gzip_suffix_may_be_in_capitals(tmp_path):
    FRAME.to_csv(tmp_path / "A.CSV.GZ", compression="gzip")
    assert cc.io.read_table(tmp_path / "A.CSV.GZ").to_df().to_dict() == EXPECTED
