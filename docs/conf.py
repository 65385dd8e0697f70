"""Configuration of the manual. Building it executes the tutorials."""

import os
from importlib.metadata import version as installed_version
from pathlib import Path

project = "cellclone"
release = installed_version("cellclone")
html_title = project

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["_build", "**.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = False
# A section of prose, since it lists the fields that a call writes and not a type.
napoleon_custom_sections = ["Returns"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_merge_streams = True
os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
os.environ["PYTHONWARNINGS"] = "ignore:IProgress not found"  # tqdm asks for widgets, which a static page lacks.
if data := os.environ.get("CELLCLONE_DATA"):
    os.environ["CELLCLONE_DATA"] = str(Path(data).resolve())
    os.environ.setdefault("CELLCLONE_CACHE", str(Path(data, "originals").resolve()))
else:
    nb_execution_excludepatterns = ["**/study.ipynb"]  # Its data have no download.

copybutton_prompt_text = r">>> |\.\.\. "
copybutton_prompt_is_regexp = True
html_theme = "sphinx_book_theme"
html_theme_options = {"navbar_persistent": [], "footer_content_items": []}
html_static_path = ["_static"]
html_css_files = ["custom.css"]
