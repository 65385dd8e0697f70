"""Set the scene for the examples in docstrings."""

import os
import re
from pathlib import Path

import pytest

import cellclone as cc


@pytest.fixture(autouse=True)
def _example_scene(request):
    """Run each example in an empty folder, with no progress bar and no download."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    monkeypatch = request.getfixturevalue("monkeypatch")
    if any(re.search(r"\.(sa501|cellbench|genes)\(", example.source) for example in request.node.dtest.examples):
        if not os.environ.get("CELLCLONE_DATA"):
            pytest.skip("CELLCLONE_DATA is not set")
        monkeypatch.setenv("CELLCLONE_CACHE", str(Path(os.environ["CELLCLONE_DATA"]).resolve() / "originals"))
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setattr(cc.settings, "progress", False)
    monkeypatch.chdir(request.getfixturevalue("tmp_path"))
