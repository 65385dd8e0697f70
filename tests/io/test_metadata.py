"""Tables with a row for each cell."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from cellclone.io._metadata import with_metrics

OBS = pd.DataFrame(index=["007", "NA", "c", "d"])
LABELS = pd.DataFrame(
    {
        "donor": ["1.1", "1.10", "01", "1"],
        "mouse": ["1.1", "1.10", "2.1", "3"],
        "tube": ["01", "02", "03", "10"],
        "well": ["1E3", "2E4", "1E5", "1E5"],
        "serial": [str(10**17 + n) for n in range(4)],
        "drug": ["None", "x", "nan", "NA"],
        "dose": ["None", "5", "10", "5"],
    },
    OBS.index,
)
SAVED_BY = {
    "pandas": lambda table: table.to_csv(),
    "pandas, with row numbers": lambda table: table.rename_axis("barcode").reset_index().to_csv(),
    "write.csv": lambda table: table.to_csv(quoting=2),
    "write.table": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "a spreadsheet": lambda table: "Our cells\n\n" + table.to_csv(sep=";", index_label="Cell ID"),
}


@pytest.mark.parametrize("save", SAVED_BY.values(), ids=SAVED_BY)
@pytest.mark.parametrize("columns", [list(LABELS), ["donor"], ["drug"], ["donor", "drug"]], ids=" ".join)
def test_identifiers_and_labels_stay_text(text_file, tmp_path, save, columns):
    obs = with_metrics(OBS, text_file(save(LABELS[columns])))
    ad.AnnData(obs=obs).write_h5ad(tmp_path / "saved.h5ad")
    assert ad.read_h5ad(tmp_path / "saved.h5ad").obs.to_dict("split") == LABELS[columns].to_dict("split")


def test_measurements_are_numbers(text_file):
    text = 'cell,reads,share,ok,donor,age\nc,"1,282,736",0.50,TRUE,1,7\nd,"982,736",NA,FALSE,NA,8\n'
    obs = with_metrics(OBS[2:], text_file(text), labels=["age"])
    assert obs["reads"].tolist() == [1282736, 982736]
    np.testing.assert_array_equal(obs["share"], [0.5, np.nan])
    assert (obs["ok"].tolist(), obs["age"].tolist()) == ([True, False], ["7", "8"])
    assert (str(obs["donor"].iloc[0]), obs["donor"].isna().tolist()) == ("1", [False, True])


def test_a_bare_na_among_quoted_labels_is_missing(text_file):
    obs = with_metrics(OBS[2:], text_file('"","region"\n"c","NA"\n"d",NA\n'))
    assert obs["region"].isna().tolist() == [False, True]


def test_labels_that_differ_in_typing_only_are_reported(text_file):
    with pytest.warns(UserWarning, match=r"\['ANNA', 'Anna'\] differ in typing only"):
        obs = with_metrics(OBS[2:], text_file("cell;donor;reads\nc;Anna;4\u00a0500\nd;ANNA;9\n"))
    assert obs.to_dict("list") == {"donor": ["Anna", "ANNA"], "reads": [4500, 9]}


def test_a_column_of_the_users_is_never_replaced(text_file):
    obs = pd.DataFrame({"donor": ["1", "2"]}, ["c", "d"])
    assert list(with_metrics(obs, text_file("cell,donor,age\nd,2,7\nc,1,8\n"))) == ["age"]
    with pytest.raises(ValueError, match="already have a column 'donor'"):
        with_metrics(obs, text_file("cell,donor\nc,2\nd,1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cell,donor,donor\nc,x,y\n", "several columns named 'donor'"),
        ("cell,a/b,a_b\nc,x,y\n", "several columns named 'a_b'"),
        ("cell,cell\nc,d\n", "several columns named 'cell'"),
        ("cell,donor\nc,x\nc,y\n", "line 3: the cell 'c' is a duplicate"),
        ("cell,donor\nx,c\n", "No cell .* the table has \\['x'\\]"),
    ],
)
def test_a_faulty_table_is_refused(text_file, text, message):
    with pytest.raises(ValueError, match=message):
        with_metrics(OBS, text_file(text))


def test_one_columns_decimal_commas_tell_how_to_read_another(tmp_path):
    (tmp_path / "cells.csv").write_text("cell;dose;reads\na;0,5;1.200\nb;1,25;950\n")
    assert with_metrics(pd.DataFrame(index=["a", "b"]), tmp_path / "cells.csv")["reads"].tolist() == [1200, 950]


def test_a_point_that_may_mark_thousands_is_not_guessed_at(text_file):
    with pytest.raises(ValueError, match=r"line 3: '1\.200' in column 'day' has two readings"):
        with_metrics(OBS[2:], text_file("cell;day\nc;410\nd;1.200\n"))
    assert with_metrics(OBS[2:], text_file("cell;day\nc;0.5\nd;1.200\n"))["day"].tolist() == [0.5, 1.2]
