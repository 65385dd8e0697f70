"""Download public files once, and check them against their checksums."""

import os
from pathlib import Path

import pooch

_GITHUB = "https://raw.githubusercontent.com"
_ROBUSTCLONE = f"{_GITHUB}/ucasdp/RobustClone/0369339004e0f1f8fbaa150faacbd09c057952de/example"
_KABEER = f"{_GITHUB}/molonc/drug_resistant_material/76efbc5dd0814c50d1e5870c30520c216c5afcaa/materials/cell_clones"
_CONGAS = f"{_GITHUB}/caravagnalab/rcongas/ad4240bba5e1d2aff03e30e027daaee68e2eedb2/data"
_CELLBENCH = f"{_GITHUB}/LuyiTian/sc_mixology/7d00ffb0bd043467f365a9358d7312f294f13c9f/data/csv"
_ANNOTABLES = f"{_GITHUB}/stephenturner/annotables/d2e86c7e2ca024d332e0b77db208ae685f59a527/data"

# Each file's folder, at a fixed commit, and its SHA-256.
FILES = {
    "SA501X3F.mat": (_ROBUSTCLONE, "95b6903bc158af6561f3bfe180118fd71960462fc62bc96e7fd4a4c3ed7a4fbf"),
    "SA501_total_merged_filtered_states.csv.gz": (
        _KABEER,
        "e63d30148d68d19fce4565d16d3b66b0c903b5f50fdb5d0f2dfd7af608de11c0",
    ),
    "SA501_cell_clones.csv.gz": (_KABEER, "a58efc02fd83c0180e61f71d53bbbc6616d556ed1c98411ab3519ea0fe51e6dd"),
    "sc_celseq2.count.csv.gz": (_CELLBENCH, "a82aa89b8995aed412f4260c0adb343967e33a801af6f2e0aa647c1d897a5a21"),
    "sc_celseq2.metadata.csv.gz": (_CELLBENCH, "78429916bac394d92d8c972059a8f195c5479ce578da04f1eb3ba599585ef3d9"),
    "sc_dropseq.count.csv.gz": (_CELLBENCH, "98c0bb6a9fbf4b93967ef82cef9985d7691cf59a31dc5b0b3699f70ed1a0fd08"),
    "sc_dropseq.metadata.csv.gz": (_CELLBENCH, "4c48f3e13778e89192d9861095bc102cc0deb9eba1a7f47a093f5a058ce1aa6a"),
    "clonealign_data.rda": (_CONGAS, "d95dabbdf5b1998db54ecf07afadf1f000eea790a43770adab763cc8f7196892"),
    "grch37.rda": (_ANNOTABLES, "09bf1a780c2be854b61dcdc676de4320452e338485966cd8c11b4b5ff9497a09"),
    "grch38.rda": (_ANNOTABLES, "3bc604e67fb1ae4fd51c47612c7dc38f936dd889905724803290e5ff39634c45"),
    "grcm38.rda": (_ANNOTABLES, "a2a24be672f70829ebf666a531621c201486c29f38fa883403c3c2a0c7d1c746"),
}


def fetch(name: str) -> Path:
    """Return the path of a file in the cache, after downloading it if it is missing or damaged."""
    folder = Path(os.environ.get("CELLCLONE_CACHE") or pooch.os_cache("cellclone")).expanduser()
    source, checksum = FILES[name]
    try:
        return Path(pooch.retrieve(f"{source}/{name}", f"sha256:{checksum}", fname=name, path=folder))
    except OSError as error:
        raise OSError(
            f"There is no intact copy of {name} in {folder}, and it could not be downloaded there ({error}). Get it "
            f"from {source}/{name} and put it in that folder, or set CELLCLONE_CACHE to a folder that has it."
        ) from error
