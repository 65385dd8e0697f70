import base64
import csv
import io
import os
import shutil
import warnings
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text

import cellclone as cc
from cellclone.io._report import section, words

SAMPLES = ["<script>alert(1)</script>", "=1+1", '"><img src=x> $a_{b$', "a_very_long_name_" * 4]

# Returns each piece of text that leaves the window or its cell of a table, or that lies on another.
MISPLACED_TEXT = """
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [], found = [];
while (walker.nextNode()) {
  const node = walker.currentNode, range = new Range(), text = node.data.trim();
  range.selectNode(node);
  const frame = (node.parentElement.closest("td, th") ?? document.body).getBoundingClientRect();
  for (const box of text && node.parentElement.checkVisibility() ? range.getClientRects() : []) {
    const meets = other => Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1
      && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > box.height / 4;
    if (box.left < frame.left - 1 || box.right > frame.right + 1 || lines.some(meets)) found.push(text);
    lines.push(box);
  }
}
const page = document.documentElement;
return page.scrollWidth > page.clientWidth ? [...found, "the page scrolls sideways"] : found;
"""


class Page(HTMLParser):
    """A report's text, tags, tables and downloads."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.pieces = path, [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(text for _, text in self.pieces).split())
        self.figures = [attributes["alt"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip() and self.tags and self.tags[-1][0] != "style":
            self.pieces.append((self.tags[-1][1].get("data-column"), data))

    def column(self, name):
        return [text for column, text in self.pieces if column == name]

    def files(self, name=""):
        links = [link for _, link in self.tags if "download" in link and link["download"].endswith(name)]
        return [base64.b64decode(link["href"].partition(",")[2]) for link in links]

    def table(self, name, position=0):
        return pd.read_csv(io.BytesIO(self.files(name)[position]), dtype=str)


def report(data, folder, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The report leaves out")
        cc.io.write_report(data, folder / "report.html", overwrite=True, **options)
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def tumour():
    mdata = cc.datasets.simulate_clones(
        n_cells=120,
        n_clones=2,
        proportions=[3, 1],
        n_rna_cells=160,
        n_genes=1000,
        n_branch_events=8,
        bin_size=5_000_000,
    )
    dna = mdata["dna"]
    dna.X[:, (dna.var["chromosome"] == "8") & dna.var["start"].between(120e6, 135e6)] = 11
    for adata in mdata.mod.values():
        adata.obs["sample"] = np.resize(SAMPLES, adata.n_obs)
    dna.obs["day"], dna.obs["name of patient"] = np.resize([0, 30, 90], dna.n_obs), "private"
    cc.tl.scgal(mdata)
    dna.obs["scgal_outlier"] = np.isin(np.arange(dna.n_obs), [0, 1, 5])
    dna.obs["scgal_outlier_reason"] = pd.Series(["noisy", "noisy", "empty"], dna.obs_names[[0, 1, 5]], "category")
    cc.tl.assign_clones(mdata)
    cc.tl.dacal(mdata, n_clusters=2, max_epochs=2)
    return mdata


@pytest.fixture(scope="module")
def written(tumour, tmp_path_factory):
    """The tumour's report, the data as they were before it, and the texts in its figures."""
    before, texts, save = tumour.copy(), [], Figure.savefig

    def record(figure, *arguments, **options):
        save(figure, *arguments, **options)
        texts.extend(text.get_text() for text in figure.findobj(Text))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", record)
        return report(tumour, tmp_path_factory.mktemp("report"), time_key="day", title="<b>P7</b>"), before, texts


@pytest.fixture(scope="module")
def page(written):
    return written[0]


@pytest.fixture(scope="module")
def atlas():
    adata = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_batches=2, n_genes=400, n_specific_types=0)
    cc.tl.dacal(adata, batch_key="batch")
    return adata


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(section.Section, "add_figure", lambda *_, **__: None)


def test_the_page_leads_with_each_finding(tumour, page):
    obs = tumour["dna"].obs.query("~scgal_outlier")
    share, n_assigned = (obs["scgal"] == "0").mean(), tumour["rna"].obs["scgal"].count()
    lead = page.text[: page.text.index("The clones")]
    assert "120 cells from 4 samples shows 2 tumour clones; 3 cells (2.5%) were set aside as outliers." in lead
    assert f"The largest, clone 0, holds {share:.0%} of the tumour cells, and every clone has MYC" in lead
    assert f"Of 160 RNA cells from 4 samples, {n_assigned} (" in lead
    assert "form 2 cell types" in lead
    assert {"How the clones arose", "Clones over time", "Expression against copy number"} <= set(page.figures)


def test_the_trunk_has_the_amplification_that_all_clones_share(page):
    assert page.column("Genes gained")[0].startswith("MYC")
    assert "MYC" in page.table("events.csv").query("node == '0+1' and kind == 'gain'")["genes"].tolist()


def test_a_branch_s_list_starts_with_the_best_known_genes(tmp_path, no_figures):
    dna = cc.datasets.simulate_clones(n_cells=20, n_clones=1, n_rna_cells=0, bin_size=5_000_000)["dna"]
    dna.X[:] = np.where(dna.var["chromosome"].isin(["1", "3", "5", "17"]), 1, 2)
    cc.tl.scgal(dna)
    assert report(dna, tmp_path).column("Genes lost")[0].startswith("TP53, BRCA1, ")


def test_the_user_s_own_genes_must_be_found(tumour, tmp_path, no_figures):
    assert set(report(tumour["dna"], tmp_path, genes=["MYC", "TP53"]).table("genes.csv")["gene"]) == {"MYC", "TP53"}
    with pytest.raises(KeyError, match="MYK"):
        report(tumour["dna"], tmp_path, genes=["MYK"])


def test_outliers_are_counted_by_sample_and_reason(page):
    counts = page.table("left_out.csv").set_index("sample")
    assert counts.loc["'=1+1"].to_dict() == {"n_cells": "30", "empty": "1", "noisy": "1"}
    assert counts.loc[SAMPLES[0]].to_dict() == {"n_cells": "30", "empty": "0", "noisy": "1"}
    assert sorted(page.column("Noisy")) == ["0", "0", "1", "1"]


def test_the_downloads_hold_the_results_and_no_other_column(tumour, page):
    cells, fractions = page.table("cells.csv"), page.table("fractions.csv")
    assert cells["scgal"].tolist() == tumour["dna"].obs["scgal"].tolist()
    assert "name of patient" not in cells
    np.testing.assert_allclose(
        fractions["fraction"].astype(float), cc.tl.clone_composition(tumour, "sample")["fraction"]
    )
    assert page.files("tree.nwk") == [cc.tl.clone_tree(tumour).uns["newick"].encode()]


def test_names_stay_text_in_the_page_the_figures_and_the_downloads(written):
    page, _, drawn = written
    assert all(name in page.text and name in drawn for name in SAMPLES)
    assert ("Clone" in drawn, "scgal" in drawn) == (True, False)
    assert "<b>P7</b>" in page.text
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    fields = {field for file in page.files() for row in csv.reader(io.StringIO(file.decode())) for field in row}
    assert {SAMPLES[0], "'=1+1"} <= fields
    assert [field for field in fields if field.startswith("=")] == []


def test_the_page_refers_to_nothing_outside_itself(page):
    targets = [attributes[name] for _, attributes in page.tags for name in ("src", "href") if name in attributes]
    assert len(targets) > 20
    assert [target for target in targets if not target.startswith(("data:", "#"))] == []


def test_the_data_and_the_open_figures_are_left_as_they_were(tumour, written, tmp_path):
    for mod, before in written[1].mod.items():
        pd.testing.assert_frame_equal(tumour[mod].obs, before.obs)
        assert (set(tumour[mod].uns), set(tumour[mod].obsm)) == (set(before.uns), set(before.obsm))
    own = plt.figure()
    open_before = plt.get_fignums()
    report(tumour, tmp_path, keys="dacal")
    assert (plt.get_fignums(), own.axes) == (open_before, [])
    plt.close(own)


def test_the_methods_say_what_ran(tumour, atlas, page, tmp_path, no_figures):
    assert "builds on scGAL and differs from the published recipe" in page.text
    assert "No batch effect was removed. The number of types was set by the user." in page.text
    types = report(atlas, tmp_path).text
    assert "Differences by “batch” were removed" in types
    assert ("10.3390/math11244901" in types, "scGAL" in types) == (True, False)
    paper = report(cc.tl.scgal(tumour["dna"], preset="paper", n_clones=2, max_epochs=1, copy=True), tmp_path).text
    assert 'published scGAL recipe (preset "paper")' in paper
    assert ("No expression data took part" in paper, "differs from" in paper) == (True, False)


def test_types_have_their_present_names_and_their_markers(atlas, tmp_path, no_figures):
    renamed = atlas.copy()
    cc.tl.relabel(renamed, {"0": "<i>T</i>"}, key="dacal")
    page = report(renamed, tmp_path)
    best = cc.tl.markers(renamed).query("group == '<i>T</i>'")["gene"].tolist()
    assert "The largest, type <i>T</i>, holds" in page.text
    assert f"marked by {best[0]}, {best[1]} and {best[2]}." in page.text
    assert page.column("Cells") == [str(size) for size in renamed.obs["dacal"].value_counts(sort=False)]


def test_a_fit_to_several_assays_has_the_markers_of_each(atlas, tmp_path):
    cells = atlas.obs[[]]
    levels = 5 + 200 * (atlas.obs["cell_type"].cat.codes.to_numpy()[:, None] == np.arange(9) % 3)
    proteins = ad.AnnData(np.random.default_rng(0).poisson(levels), cells, pd.DataFrame(index=list("abcdefghi")))
    mdata = md.MuData({"prot": proteins, "rna": ad.AnnData(atlas.X, cells, atlas.var)})
    mdata.obs["batch"] = atlas.obs["batch"]
    cc.tl.dacal(mdata, mod=["rna", "prot"], batch_key="batch", max_epochs=2)
    page = report(mdata, tmp_path)
    assert "The assays were rna and protein" in page.text
    assert page.table("markers.csv")["gene"].tolist() == cc.tl.markers(mdata)["gene"].tolist()
    assert page.figures == ["Map of the cells", "Samples in each type"]


def test_clones_from_rna_alone_have_shares_of_their_own_patient(tmp_path):
    rna = cc.datasets.simulate_clones(n_cells=10, n_clones=2, n_branch_events=8, normal_share=0.3)["rna"]
    is_normal = rna.obs["clone"] == "normal"
    rna.obs["patient"] = np.where(is_normal, np.resize(["A", "B"], rna.n_obs), rna.obs["clone"])
    cc.tl.infer_clones(rna, normal=is_normal, sample_key="patient")
    rna.obs.loc[rna.obs_names[is_normal][0], "rna_clone"] = np.nan
    page, malignant = report(rna, tmp_path), rna.obs["rna_clone_malignant"]
    assert f"suggests that {malignant.sum()} ({malignant.mean():.0%}) are malignant, and that they form 2" in page.text
    assert sorted(page.column("Sample")) == ["A", "B"]
    assert [share[:4] for share in page.column("Share of tumour")] == ["100%", "100%", "norm"]
    assert sorted(page.column("No label")) == ["0", "1"]


def test_clones_of_two_patients_have_shares_of_their_own_tumour(tmp_path, no_figures):
    options = {"n_clones": 2, "n_rna_cells": 0, "n_branch_events": 8, "bin_size": 2_000_000}
    first = cc.datasets.simulate_clones(n_cells=120, proportions=[3, 1], rng=1, **options)["dna"]
    second = cc.datasets.simulate_clones(n_cells=40, proportions=[1, 1], rng=2, **options)["dna"]
    dna = ad.concat([first, second], merge="first", index_unique="-")
    cc.tl.scgal(dna)
    dna.obs["scgal_outlier"] = False
    page = report(dna, tmp_path)
    assert "2 unrelated tumours" in page.text
    assert page.column("Tumour") == ["1", "1", "2", "2"]
    assert [share.split()[0] for share in page.column("Share of tumour")] == ["75%", "25%", "50%", "50%"]
    assert page.table("fractions.csv").groupby("tumour")["n_total"].first().tolist() == ["120", "40"]


def test_normal_cells_alone_are_said_to_hold_no_tumour(tmp_path):
    dna = cc.datasets.simulate_clones(n_cells=60, n_rna_cells=0, normal_share=0.7, bin_size=5_000_000)["dna"]
    dna = dna[dna.obs["clone"] == "normal"].copy()
    cc.tl.scgal(dna)
    page = report(dna, tmp_path)
    assert "shows no tumour clone" in page.text
    assert page.figures == ["Copy numbers of the cells", "Profiles of the clones"]


def test_called_states_and_alleles_are_reported(tmp_path):
    dna = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=0, bin_size=5_000_000)["dna"]
    reads = ad.AnnData(np.random.default_rng(0).poisson(100.0 * dna.X), var=dna.var)
    cc.pp.call_states(reads)
    cc.tl.scgal(reads, layer="state")
    assert "first called from the reads" in report(reads, tmp_path).text
    dna.layers["cn_b"] = np.where(dna.var["chromosome"] == "17", 0, dna.X // 2)
    dna.layers["cn_a"] = dna.X - dna.layers["cn_b"]
    cc.tl.scgal(dna)
    page = report(dna, tmp_path)
    assert "Alleles of the clones" in page.figures
    assert "first called from the reads" not in page.text


def test_a_mapping_counts_novel_cells_in_no_type(atlas, tmp_path):
    query = ad.AnnData(atlas.X, atlas.obs[["batch"]], atlas.var)
    cc.tl.map_query(query, atlas, batch_key="batch", labels_key="cell_type")
    query.obs["dacal_novel"] = (query.obs["cell_type"] == "type_1").to_numpy()
    page, n_novel = report(query, tmp_path), query.obs["dacal_novel"].sum()
    assert f"{300 - n_novel} ({1 - n_novel / 300:.0%}) matched 2 types of the reference; {n_novel} cells (" in page.text
    assert list(page.table("counts.csv")) == ["batch", "type_0", "type_2", "(novel)"]
    assert page.figures == ["Map of the cells", "Samples in each type"]


@pytest.mark.parametrize(("novel", "finding"), [(False, "120 (100%) matched 2 clones"), (True, "none matched a clone")])
def test_mapped_dna_cells_get_a_heatmap(tumour, tmp_path, novel, finding):
    query = ad.AnnData(tumour["dna"].X, var=tumour["dna"].var)
    cc.tl.map_query(query, tumour["dna"], key="scgal")
    query.obs["scgal_novel"], query.obs["scgal_outlier"] = novel, novel
    page = report(query, tmp_path)
    assert (finding in page.text, page.figures) == (True, ["Copy numbers of the cells"])


def test_data_without_their_matrix_give_a_report_that_says_what_it_lacks(tumour, tmp_path):
    cc.io.write_results(tumour["dna"], tmp_path / "labels.h5ad", counts=False)
    with pytest.warns(UserWarning, match="The report leaves out the copy numbers"):
        cc.io.write_report(ad.read_h5ad(tmp_path / "labels.h5ad"), tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "This report leaves out the copy numbers and the tree. The data have no `X`." in page.text
    assert ("2 tumour clones" in page.text, page.figures) == (True, ["Clones by sample"])


def test_data_on_disk_give_the_same_report(atlas, tmp_path, no_figures):
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    expected = report(atlas, tmp_path)
    for data in (cc.io.read_backed(tmp_path / "atlas.h5ad"), ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r")):
        found = report(data, tmp_path)
        assert (found.text, found.files("counts.csv")) == (expected.text, expected.files("counts.csv"))


@pytest.mark.parametrize("method", ["scgal", "dacal"])
@pytest.mark.filterwarnings("ignore:The report leaves out")
def test_results_in_format_1_are_reported(method, tmp_path):
    adata = ad.read_h5ad(Path(__file__).parents[1] / "data" / f"{method}_format_1.h5ad")
    cc.io.write_report(adata, tmp_path / "report.html")
    assert Page(tmp_path / "report.html").table("cells.csv")[method].tolist() == adata.obs[method].tolist()


def test_a_large_table_is_zipped(atlas, tmp_path, monkeypatch, no_figures):
    (plain,) = report(atlas, tmp_path).files("cells.csv")
    monkeypatch.setattr(section, "_LARGEST_PLAIN_FILE", 1000)
    (packed,) = report(atlas, tmp_path).files("cells.zip")
    assert zipfile.ZipFile(io.BytesIO(packed)).read("cells.csv") == plain


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("old.html", {}, FileExistsError, "overwrite=True"),
        ("old.h5ad", {"overwrite": True}, ValueError, "End the name in .html"),
        ("new.html", {"sample_key": "site"}, KeyError, "Set `sample_key` to one of"),
        ("new.html", {"time_key": "day"}, KeyError, "Set `time_key` to one of"),
        ("new.html", {"gene_symbols": "symbol"}, KeyError, "Set `gene_symbols` to one of"),
        ("new.html", {"keys": "scgal"}, KeyError, r"have the results \['dacal'\]"),
    ],
)
def test_a_bad_call_writes_nothing(atlas, tmp_path, name, options, error, message):
    for old in ("old.html", "old.h5ad"):
        (tmp_path / old).write_text("precious")
    with pytest.raises(error, match=message):
        cc.io.write_report(atlas, tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"] * 2


def test_absent_and_outdated_results_are_refused(tumour, tmp_path):
    with pytest.raises(ValueError, match="no result to report"):
        report(ad.AnnData(np.ones((3, 3))), tmp_path)
    with pytest.raises(ValueError, match="assign_clones"):
        report(cc.tl.scgal(tumour, n_clones=1, max_epochs=1, copy=True), tmp_path)


@given(st.integers(1, 10**7), st.integers(1, 10**7))
def test_a_share_is_never_rounded_to_none_or_all(some, others):
    assert words.percent(some / (some + others)) not in ("0%", "0.0%", "100%", "100.0%")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(programs):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium and chromedriver are not on PATH")
    from selenium import webdriver

    options, downloads = webdriver.ChromeOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = programs[0]
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*flags.split(), "disable-sync", "disable-dev-shm-usage", *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver, downloads


@pytest.mark.parametrize("width", [1280, 920, 360])
def test_a_browser_shows_every_figure_and_no_clipped_or_overlapping_text(browser, page, width):
    driver, _ = browser
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    driver.get(page.path.as_uri())
    assert driver.title == "<b>P7</b>"
    assert driver.execute_script("return [...document.images].filter(i => i.naturalWidth).length") == len(page.figures)
    assert driver.execute_script(MISPLACED_TEXT) == []
    driver.execute_script("document.querySelector('h3').style.marginBottom = '-1.5em'")
    assert driver.execute_script(MISPLACED_TEXT) != []


def test_a_browser_saves_a_download(browser, page):
    from selenium.webdriver.support.wait import WebDriverWait

    driver, downloads = browser
    driver.get(page.path.as_uri())
    driver.find_element("link text", "events.csv").click()
    saved = downloads / "scgal_events.csv"
    WebDriverWait(driver, 30).until(lambda _: saved.exists() and saved.stat().st_size)
    assert [saved.read_bytes()] == page.files("events.csv")
