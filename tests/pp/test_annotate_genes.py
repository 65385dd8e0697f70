import gzip

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

GENES = [("TP53", "ENSG00000141510", "17", 101, 200), ("MYC", "ENSG00000136997", "8", 1001, 2000)]
TABLE = pd.DataFrame(GENES, columns=["symbol", "ensembl_id", "chromosome", "start", "end"])


def cells(names, **columns):
    return ad.AnnData(np.ones((2, len(names))), var=pd.DataFrame(columns, index=names))


def places(rna):
    return rna.var[["chromosome", "start", "end"]].to_numpy().tolist()


def gtf(kind, attributes='gene_id "{id}.7"; gene_name "{name}";'):
    return "##description: two genes\n" + "".join(
        f"chr{chromosome}\tsource\t{kind}\t{start}\t{end}\t.\t+\t.\t{attributes.format(id=gene_id, name=name)}\n"
        for name, gene_id, chromosome, start, end in GENES
    )


FILES = {
    "genes.gtf": gtf("gene") + gtf("exon").replace("\t101\t", "\t5\t"),
    "genes.gtf.gz": gtf("gene"),
    "ucsc.gtf": gtf("exon", 'gene_id "{name}"; transcript_id "NM_1";'),
    "genes.gff3": gtf("gene", "ID=gene:{id};Name={name};gene_id={id}"),
    "genes.bed": "chr17\t100\t200\tTP53\nchr8\t1000\t2000\tMYC\n",
    "gene_order.txt": "TP53\tchr17\t101\t200\nMYC\tchr8\t1001\t2000\n",
    "genes.tsv": TABLE.to_csv(sep="\t", index=False),
    "indexed.csv": TABLE.set_index("symbol").rename_axis(None).to_csv(),
    "sheet.csv": "Gene positions;;;\n\nGene;Chr;Start;End\ntp53;Chr17;101;200\n;;;\nLOST;;;\nMYC;chr8;1001;2000\n",
    "refGene.txt": "#bin\tname\tchrom\tstrand\ttxStart\ttxEnd\tname2\n"
    "9\tNM_000546\tchr17\t-\t100\t200\tTP53\n9\tNM_002467\tchr8\t+\t1000\t2000\tMYC\n",
    "refseq.gtf": gtf("gene").replace("chr17", "NC_000017.11").replace("chr8", "NC_000008.11"),
    "biomart.txt": "Gene stable ID,Gene name,Chromosome/scaffold name,Gene start (bp),Gene end (bp)\n"
    "ENSG00000141510,TP53,17,101,200\nENSG00000136997,MYC,8,1001,2000\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_places(name, tmp_path):
    text = FILES[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    rna = cells(["MYC", "TP53"])
    cc.pp.annotate_genes(rna, tmp_path / name)
    assert places(rna) == [["8", 1001, 2000], ["17", 101, 200]]


def test_ids_win_over_symbols_and_versions_are_ignored():
    rna = cells(["MYC", "ENSG00000136997.3"], gene_ids=["ENSG00000141510.18", None])
    cc.pp.annotate_genes(rna, TABLE)
    assert places(rna) == [["17", 101, 200], ["8", 1001, 2000]]


def test_repeats_follow_one_rule_and_misses_are_counted(tmp_path):
    rows = [
        ("PAR", "Y", 5, 9),
        ("PAR", "X", 15, 19),
        ("PATCHED", "HG1_PATCH", 1, 2),
        ("PATCHED", "6", 3, 4),
        ("SPLIT", "1", 10, 20),
        ("SPLIT", "1", 50, 90),
        ("TWICE", "1", 1, 2),
        ("TWICE", "2", 1, 2),
        ("FAR", "3", 1, 2),
        ("FAR", "3", 9_000_000, 9_000_001),
        ("CONTIG", "GL000192.1", 1, 2),
    ]
    rna = cells(["PAR", "PATCHED", "SPLIT", "TWICE", "FAR", "CONTIG", "ABSENT"])
    with pytest.warns(UserWarning, match="Most genes have no place"):
        cc.pp.annotate_genes(rna, pd.DataFrame(rows, columns=["gene", "chr", "start", "end"]), "mm10")
    rna.write_h5ad(tmp_path / "rna.h5ad")
    saved = ad.read_h5ad(tmp_path / "rna.h5ad")
    assert places(saved)[:3] == [["X", 15, 19], ["6", 3, 4], ["1", 10, 90]]
    assert saved.var.iloc[3:][["chromosome", "start", "end"]].isna().all(axis=None)
    assert saved.uns["annotate_genes"] == {"placed": 3, "not found": 1, "ambiguous": 2, "unplaced contig": 1}
    assert saved.uns["genome"] == "mm10"


def test_genes_map_to_bins_at_their_edges(tmp_path):
    bins = cells(["a", "b", "c"], chromosome="chr1", start=[1, 101, 9_000_001], end=[100, 200, 9_000_100])
    spans = {"last": (100, 100), "first": (101, 101), "mostly": (95, 150), "near": (500, 600), "far": (4e6, 4.1e6)}
    table = pd.DataFrame(spans, index=["start", "end"]).T.assign(chromosome=1)
    mdata = cc.pp.combine(dna=bins, rna=cells(list(spans)))
    cc.pp.annotate_genes(mdata, table, copy=True).write(tmp_path / "out.h5mu")
    assert md.read_h5mu(tmp_path / "out.h5mu")["rna"].var["dna_bin"].tolist() == ["a", "b", "b", "b", np.nan]
    assert "start" not in mdata["rna"].var


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (TABLE.assign(symbol=["a", "b"]), "No gene could be placed"),
        (TABLE.drop(columns="end"), "no column 'end'"),
        (TABLE.assign(start=["1", "x"]), "'x' in column 'start'"),
        (TABLE[["chromosome", "start", "end"]], "no names"),
    ],
)
def test_bad_tables_are_refused_and_nothing_is_written(positions, message):
    rna = cells(["MYC"])
    with pytest.raises(ValueError, match=message):
        cc.pp.annotate_genes(rna, positions)
    assert rna.var.empty


@pytest.mark.parametrize("content", [b"", b"just some words\n", b"\x1f\x8b\x08\xff\xfe"])
def test_a_file_that_is_no_gtf_is_refused(content, tmp_path):
    (tmp_path / "genes.gtf").write_bytes(content)
    with pytest.raises(ValueError, match="GTF file"):
        cc.pp.annotate_genes(cells(["MYC"]), tmp_path / "genes.gtf")


def test_builds_are_told_from_the_chromosome_ends(real, data_dir):
    hg19, hg38 = data_dir / "cn/genes_hg19.tsv.gz", real("cn/crc04_rna").var
    dna, rna = real("cn/ov2295_dna"), real("cn/sa501x2b_rna")
    expected = rna.var["start"].copy()
    del dna.uns["genome"], rna.uns["genome"]
    mdata = cc.pp.combine(dna=dna, rna=rna)
    with pytest.raises(ValueError, match=r"builds differ.*hg19.*hg38"):
        cc.pp.annotate_genes(mdata, hg38)
    with pytest.raises(ValueError, match="on the build hg19"):
        cc.pp.annotate_genes(mdata, hg19, genome="GRCh38")
    cc.pp.annotate_genes(mdata, hg19)
    found = mdata["rna"].var["start"].dropna()
    assert mdata["rna"].uns["genome"] == "hg19"
    assert len(found) > 7000
    assert (found == expected[found.index]).all()
