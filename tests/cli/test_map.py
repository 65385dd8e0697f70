from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pytest

import cellclone as cc


@pytest.fixture(scope="module")
def reference(tumour, atlas):
    """A MuData with a fit of each method, on the first cells of each."""
    dna, rna = tumour["dna"][:60].copy(), atlas[:200].copy()
    cc.tl.scgal(dna)
    cc.tl.dacal(rna, batch_key="batch")
    dna.obs_names = "dna_" + dna.obs_names
    return md.MuData({"dna": dna, "rna": rna})


def test_map_transfers_types_to_a_10x_folder_and_reports_them(run, reference, atlas, write_10x):
    cc.io.write_results(reference["rna"], "reference.h5ad", counts=False)
    write_10x(atlas[200:], Path("query"))
    status, output, errors = run(
        "map query --reference reference.h5ad --labels-key cell_type -o a.h5ad --report a.html"
    )
    assert (status, output[:16]) == (0, "Mapped 100 cells"), errors
    saved = ad.read_h5ad("a.h5ad")
    assert np.mean(saved.obs["cell_type"].to_numpy(str) == atlas.obs["cell_type"][200:].to_numpy(str)) > 0.95
    np.testing.assert_array_equal(saved.X.toarray(), atlas.X[200:].toarray())
    assert "matched 3 types of the reference" in Path("a.html").read_text(encoding="utf-8")


def test_map_places_a_table_of_copy_numbers_in_the_chosen_fit(run, reference, tumour):
    cc.io.write_results(reference, "reference.h5mu")
    query = tumour["dna"][60:]
    query.var[["chromosome", "start", "end"]].join(query.to_df().T).to_csv("calls.csv", index=False)
    assert "Choose one with `--key`" in run("map calls.csv --reference reference.h5mu -o a.h5ad")[2]
    status, _, errors = run("map calls.csv --reference reference.h5mu --key scgal --labels-key clone -o a.h5ad")
    assert status == 0, errors
    assert ad.read_h5ad("a.h5ad").obs["clone"].tolist() == query.obs["clone"].tolist()


def test_map_replaces_the_query_s_own_fit_in_the_output_only(run, reference):
    for name in ("reference", "query"):
        reference["dna"].write_h5ad(f"{name}.h5ad")
    assert "Set `--labels-key` too" in run("map query.h5ad --reference reference.h5ad --unlabelled x -o a.h5ad")[2]
    assert run("map query.h5ad --reference reference.h5ad -o a.h5ad")[0] == 0
    assert ("scgal" in ad.read_h5ad("a.h5ad").uns, "scgal" in ad.read_h5ad("query.h5ad").uns) == (False, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--reference query.h5ad", "holds no model"),
        ("--reference reference.h5ad --key scgal", "holds the models ['dacal']"),
        ("--reference reference.h5ad --bin-size 5", "`--bin-size` is for copy numbers"),
        ("--reference reference.h5ad --batch-key donor", "Set `--batch-key` to one of"),
    ],
)
def test_a_bad_mapping_is_refused_before_it_starts(run, reference, atlas, no_fit, options, message):
    reference["rna"].write_h5ad("reference.h5ad")
    atlas.write_h5ad("query.h5ad")
    assert message in run(f"map query.h5ad {options} -o a.h5ad")[2]
