"""Tell genome builds apart by name, and by how far coordinates reach along each chromosome."""

import re
from functools import cache

import pandas as pd

from .coordinates import chromosomes

KNOWN_BUILDS = {
    "hg19": "hg19|grch37|b37|hs37|g1k_v37|assembly19",
    "hg38": "hg38|grch38|b38|hs38|assembly38",
    "hs1": "hs1|chm13|t2t",
    "mm9": "mm9|ncbim37|mgscv37",
    "mm10": "mm10|grcm38",
    "mm39": "mm39|grcm39",
}


def build_name(name: object) -> str | None:
    """Return the UCSC name of a build, as in "hg38" for "GRCh38.p14"; other names come back in lower case."""
    text = "" if name is None else str(name).strip().lower()
    known = next((build for build, spellings in KNOWN_BUILDS.items() if re.search(spellings, text)), None)
    return known or (None if text in ("", "unknown", "none") else text)


def builds_agree(*names: object) -> bool:
    """Tell whether names such as "hg38" and "GRCh38" mean one build. A missing name agrees with any."""
    return len({build_name(name) for name in names} - {None}) <= 1


@cache
def _lengths() -> pd.DataFrame:
    import bioframe

    sizes = pd.DataFrame({build: bioframe.assembly_info(build).chromsizes for build in KNOWN_BUILDS})
    return sizes.set_axis(list(chromosomes(sizes.index.to_numpy()))).drop(index="MT")


def fitting_builds(places: pd.DataFrame) -> list[str]:
    """Return the builds in which no feature starts past its chromosome's end, and most chromosomes are nearly filled.

    Each build has several chromosomes that are longer than in the others, so genome-wide features fit only their own.
    The list is empty for features that cover too little of the genome, and for other species.
    """
    last = places.groupby("chromosome", observed=True)["start"].max()
    reach = _lengths().rdiv(last.set_axis(list(last.index)), axis=0)
    return [build for build, filled in reach.items() if filled.max() <= 1 and (filled > 0.9).sum() >= 10]


def _claim(places: pd.DataFrame, name: object) -> tuple[list[str], str]:
    """Return the builds that features may be on, and the grounds. Coordinates outweigh a name."""
    named, fitting = build_name(name), fitting_builds(places)
    if fitting and (named is None or named not in fitting):
        return fitting, f"{' or '.join(fitting)} (going by the chromosome ends)"
    return ([named], f"{named} (as named)") if named in KNOWN_BUILDS else ([], "")


def check_same_genome(bins: pd.DataFrame, bins_build: object, genes: pd.DataFrame, genes_build: object) -> None:
    """Refuse bins and genes, as `coordinates` gives them, that share no chromosome or are on different builds."""
    of_bins, of_genes = (list(places["chromosome"].dropna().unique().sort_values()) for places in (bins, genes))
    if not set(of_bins) & set(of_genes):
        raise ValueError(
            f"No chromosome name of the genes ({of_genes[:5]}) matches one of the copy-number bins ({of_bins[:5]}). "
            "Rename the values of var['chromosome'] to 1, 2, ..., X in both."
        )
    for_bins, bins_grounds = _claim(bins, bins_build)
    for_genes, genes_grounds = _claim(genes, genes_build)
    both_named = build_name(bins_build) in KNOWN_BUILDS and build_name(genes_build) in KNOWN_BUILDS
    if for_bins and for_genes and not both_named:
        agree, wanted = bool(set(for_bins) & set(for_genes)), for_bins[0]
    else:
        agree, wanted = builds_agree(bins_build, genes_build), str(build_name(bins_build))
        bins_grounds, genes_grounds = str(bins_build), str(genes_build)
    if not agree:
        raise ValueError(
            f"The genome builds differ: the copy numbers are on {bins_grounds} and the genes on {genes_grounds}. Run "
            f"`cc.pp.annotate_genes` with gene positions on {wanted}, or correct a wrong uns['genome']."
        )
