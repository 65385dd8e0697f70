"""What each caller means by its states, logarithms and omitted rows."""

import gzip

import numpy as np
import pandas as pd
import pytest

import cellclone as cc
from cellclone._data.copy_numbers import matrix_scale, read_copy_numbers
from cellclone.io._formats import reader_for

RUN = "HMMi6.leiden.hmm_mode-subclusters"
GENES_USED = "chr\tstart\tstop\nTP73\tchr1\t10\t90\nEGFR\tchr7\t20\t80\nMYC\tchr8\t30\t70\n"


def rows(adata):
    return adata.to_df().T.to_dict("list")


def infercnv_matrix(**cells):
    return pd.DataFrame(cells, ["TP73", "EGFR", "MYC"]).to_csv(sep=" ", index_label=False, quoting=2)


class TestInferCNV:
    PREDICTIONS = (
        "cell_group_name\tgene_region_name\tstate\tgene\tchr\tstart\tend\nt.s1\tchr8-region_1\t5\tMYC\tchr8\t1\t9\n"
    )

    @pytest.mark.parametrize("prefix", [f"17_HMM_pred{RUN}", f"HMM_CNV_predictions.{RUN}.Pnorm_0.5"])
    def test_the_files_beside_the_predictions_supply_neutral_genes_and_cells(self, text_file, prefix):
        path = text_file(self.PREDICTIONS, f"{prefix}.pred_cnv_genes.dat")
        text_file(GENES_USED, "17_HMM_predHMMi6.hmm_mode-samples.genes_used.dat")
        with pytest.warns(UserWarning, match="neutral throughout"):
            assert rows(cc.io.read_infercnv(path)) == {"t.s1": [4]}
        text_file(GENES_USED, f"17_HMM_pred{RUN}.genes_used.dat")
        groups = text_file("cell_group_name\tcell\nt.s1\tb\nn.s1\t01\nt.s1\ta\n", f"17_HMM_pred{RUN}.cell_groupings")
        adata = cc.io.read_infercnv(path)
        assert rows(adata) == {"01": [2, 2, 2], "a": [2, 2, 4], "b": [2, 2, 4]}
        assert list(adata.obs["cell_group_name"]) == ["n.s1", "t.s1", "t.s1"]
        assert adata.var.loc["MYC"].tolist() == ["8", 30, 70]
        groups.write_text("cell_group_name\tcell\nother\ta\n")
        with pytest.raises(ValueError, match=r"'t\.s1', which the \.cell_groupings beside it lacks"):
            cc.io.read_infercnv(path)

    @pytest.mark.parametrize("read", [cc.io.read_table, cc.io.read_infercnv])
    @pytest.mark.parametrize(
        "name",
        [
            f"infercnv.17_HMM_pred{RUN}.observations.txt",
            "infercnv.19_HMM_pred.Bayes_Net.Pnorm_0.5.observations.txt",
            f"expr.infercnv.17_HMM_pred{RUN}.dat",
        ],
    )
    def test_three_is_neutral_in_a_matrix_of_states(self, text_file, read, name):
        path = text_file(infercnv_matrix(a=[3, 3, 3], b=[1, 2, 4], c=[5, 6, 3]), name)
        assert reader_for(path) == "infercnv"
        assert rows(read(path)) == {"a": [2, 2, 2], "b": [0, 1, 3], "c": [4, 6, 2]}

    @pytest.mark.parametrize("read", [cc.io.read_table, cc.io.read_infercnv])
    @pytest.mark.parametrize("step", ["17_HMM_predHMMi3.hmm_mode-cells", "19_HMM_pred.Bayes_Net.Pnorm_0.5"])
    def test_a_matrix_of_three_states_is_refused(self, text_file, read, step):
        with pytest.raises(ValueError, match="three-state"):
            read(text_file(infercnv_matrix(a=[2, 2, 2], b=[1, 2, 3]), f"infercnv.{step}.observations.txt"))

    def test_a_renamed_matrix_must_be_explained(self, text_file):
        path = text_file(infercnv_matrix(a=[3, 3, 3], b=[2, 3, 4]), "infercnv_states.txt")
        with pytest.raises(ValueError, match="read_infercnv"):
            cc.io.read_table(path)
        assert rows(cc.io.read_infercnv(path))["b"] == [1, 2, 3]
        assert rows(cc.io.read_table(path, scale="copy_number"))["b"] == [2, 3, 4]

    def test_a_matrix_is_joined_by_its_references_and_the_places_of_its_genes(self, text_file):
        path = text_file(infercnv_matrix(t=[3, 3, 5]), f"infercnv.17_HMM_pred{RUN}.observations.txt")
        text_file(infercnv_matrix(n=[3, 3, 3]), f"infercnv.17_HMM_pred{RUN}.references.txt")
        text_file(GENES_USED, f"17_HMM_pred{RUN}.genes_used.dat")
        adata = cc.io.read_infercnv(path)
        assert (rows(adata), list(adata.obs["reference"])) == ({"t": [2, 2, 4], "n": [2, 2, 2]}, [False, True])
        assert list(adata.var["chromosome"]) == ["1", "7", "8"]

    def test_intensities_are_ratios_even_when_they_are_whole(self, text_file):
        name = f"infercnv.20_HMM_pred{RUN}.Pnorm_0.5.repr_intensities.observations.txt"
        path = text_file(infercnv_matrix(a=[1, 1, 1], b=[1, 1, 2]), name)
        with pytest.raises(ValueError, match="ratios"):
            read_copy_numbers(cc.io.read_table(path))
        assert (
            rows(cc.io.read_table(path, ploidy=2))
            == rows(cc.io.read_infercnv(path))
            == {"a": [2, 2, 2], "b": [2, 2, 4]}
        )


class TestHMMcopy:
    @staticmethod
    def table(level, states, levels):
        ends = np.arange(1, len(states) + 1) * 1000
        return pd.DataFrame(
            {"cell_id": "a", "chr": 1, "start": ends - 999, "end": ends, "state": states, level: levels}
        )

    @pytest.mark.parametrize("level", ["copy", "median"])
    def test_bioconductors_states_count_from_one_and_those_of_dlp_from_zero(self, level):
        copies = np.array([2, 2, 1, 3, 2, 4])
        bioconductor = self.table(level, copies + 1, np.log2(copies / 2))
        assert rows(cc.io.read_hmmcopy(bioconductor))["a"] == list(copies)
        assert matrix_scale(cc.io.read_hmmcopy(bioconductor, column=level)) == "log2_ratio"
        for ploidy in (1, 2):
            assert rows(cc.io.read_hmmcopy(self.table(level, ploidy * copies, ploidy * copies + 0.1)))["a"] == list(
                ploidy * copies
            )
        corrected_by_the_user = self.table(level, copies, np.log2(copies / 2))
        assert rows(cc.io.read_hmmcopy(corrected_by_the_user))["a"] == list(copies)

    def test_an_infinite_level_does_not_stop_the_states_being_read(self):
        assert rows(cc.io.read_hmmcopy(self.table("copy", [2, 11], [2.1, np.inf]))) == {"a": [2, 11]}

    def test_ratios_under_the_name_of_calls_stay_ratios(self):
        assert matrix_scale(cc.io.read_hmmcopy(self.table("cn", [2] * 3, [1, 1, 1.5]), column="cn")) == "ratio"

    def test_shallow_reads_stay_reads(self):
        with pytest.raises(ValueError, match="read counts"):
            read_copy_numbers(cc.io.read_hmmcopy(self.table("reads", [2] * 3, [2, 3, 2]), column="reads"))


class TestCopyKAT:
    @pytest.mark.parametrize("name", ["s_copykat_CNA_results.txt", "s_copykat_final_results_bin_by_cell.txt", "x.txt"])
    def test_values_are_natural_logarithms_and_a_bin_may_end_at_zero(self, text_file, name):
        places = {"chrom": [1, 2, 2, 23], "chrompos": [900, 0, 700, 500], "abspos": [900, 1000, 1700, 2500]}
        table = pd.DataFrame(places | {"AAACCTGA.1": np.log([2, 0.5, 0.5, 1])})
        adata = cc.io.read_table(text_file(table.to_csv(sep="\t", index=False), name), ploidy=2)
        assert list(adata.var_names) == ["1:1-900", "2:1-1", "2:2-700", "X:1-500"]
        np.testing.assert_allclose(adata.X, [[4, 1, 1, 2]], rtol=1e-6)

    @pytest.mark.parametrize(
        ("symbol", "genome", "last"), [("mgi", None, "X"), ("hgnc", "mm10", "X"), ("hgnc", None, "20")]
    )
    def test_the_mouse_x_is_twenty(self, text_file, symbol, genome, last):
        header = f"abspos,chromosome_name,start_position,end_position,ensembl_gene_id,{symbol}_symbol,band,AAAC.1\n"
        path = text_file(header + "7,19,10,60,E1,Pten,q1,-0.5\n9,20,50,90,E2,Xist,q1,0.5\n")
        assert list(cc.io.read_table(path, genome=genome).var["chromosome"]) == ["19", last]


def test_ginkgos_breakpoints_are_not_copy_numbers(text_file):
    with pytest.raises(ValueError, match="SegCopy"):
        cc.io.read_ginkgo(text_file("CHR\tSTART\tEND\ta\nchr1\t1\t9\t1\nchr1\t10\t19\t0\n", "SegBreaks"))


class TestSEACON:
    ROWS = "01\tchr1\t1000001\t2000000\t2,1\n01\tchr1\t2000001\t3000000\t0,10\n"

    @pytest.mark.parametrize("column", ["CN", "hapCN"])
    def test_a_comma_separates_the_alleles(self, text_file, column):
        path = text_file(f"cell\tchrom\tstart\tend\t{column}\n{self.ROWS}", "calls.tsv")
        adata = cc.io.read_seacon(path)
        assert (reader_for(path), rows(adata), adata.var_names[0]) == ("seacon", {"01": [3, 10]}, "1:1000001-2000000")
        assert (adata.layers["cn_a"].tolist(), adata.layers["cn_b"].tolist()) == ([[2, 0]], [[1, 10]])
        for read in (cc.io.read_hmmcopy, cc.io.read_chisel, cc.io.read_table):
            with pytest.raises(ValueError, match="read_seacon"):
                read(path)

    def test_the_flat_file_is_not_read_as_decimals(self, text_file):
        path = text_file("cell\t0\t1\na\t1,1\t2,1\n", "calls_flat.tsv")
        with pytest.raises(ValueError, match="read_seacon"):
            cc.io.read_table(path)
        np.testing.assert_allclose(cc.io.read_table(path, decimal=",").X, [[1.1, 2.1]], rtol=1e-6)


class TestAneuFinder:
    @staticmethod
    def bed(title="", separator="\t", **cells):
        text = ""
        for cell, segments in cells.items():
            name = f"{title}CNV state for {cell}.bam"
            text += f'track name="{name}" description="{name}" visibility=1 itemRgb=On priority=54\n'
            for start, end, state in segments:
                text += separator.join(map(str, ["chr1", start, end, state, 0, ".", start, end, "0,238,118"])) + "\n"
        return text

    @pytest.mark.parametrize("chunk_bytes", [40, 2**20])
    @pytest.mark.parametrize(("title", "separator"), [("", "\t"), ("run 1, ", "\t"), ("", " ")])
    def test_each_track_is_a_cell(self, tmp_path, monkeypatch, chunk_bytes, title, separator):
        monkeypatch.setattr("cellclone.io._tables.table._CHUNK_BYTES", chunk_bytes)
        monkeypatch.setattr("cellclone.io._tables.table._BYTES_PER_COLUMN", 0)
        cells = {
            "c10": [(0, 10, "zero-inflation"), (10, 30, "12-somy")],
            "c2": [(0, 20, "trisomy"), (20, 30, "0-somy")],
        }
        path = tmp_path / "s_CNV.bed.gz"
        path.write_bytes(gzip.compress(self.bed(title, separator, **cells).encode()))
        adata = cc.io.read_aneufinder(path)
        assert (reader_for(path), list(adata.var_names)) == ("aneufinder", ["1:1-10", "1:11-20", "1:21-30"])
        assert list(rows(adata).items()) == [("c2.bam", [3, 3, 0]), ("c10.bam", [0, 12, 12])]
        assert rows(cc.io.read_aneufinder(path, bin_size=30)) == {"c2.bam": [3], "c10.bam": [12]}

    def test_faults_are_named_by_their_line(self, text_file):
        good = self.bed(a=[(0, 10, "2-somy")])
        for text, message in [
            (good + self.bed(b=[(0, 10, "mixed")]), "line 4: 'mixed' .* not one of AneuFinder's states"),
            (good + self.bed(b=[]), "line 3: the track of 'b.bam' has no rows"),
            (good + good, "line 4: cell 'a.bam' has a duplicate row"),
            (good.replace("CNV state", "breakpoints"), "line 1: this track is not a cell's CNV states"),
        ]:
            with pytest.raises(ValueError, match=message):
                cc.io.read_aneufinder(text_file(text, "CNV.bed"))
