"""Builds the manual as a site: `sphinx-build -W docs build/manual`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # this clone's docstrings, not an install's

project = html_title = "jaxpool"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3  # the anchors that a git host gives

default_role = "py:obj"  # in a docstring, a public name in backticks is a link
autodoc_typehints = "none"  # the types are private aliases, and `Args` describes each in words
napoleon_custom_sections = ["Shapes"]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_static_path = html_css_files = ["manual.css"]
