"""The examples in the docstrings, the README and the manual run, and the API pages are whole."""

import doctest
import importlib.util
import os
import re
import subprocess
import sys

import pytest

import jaxpool
from tests.support.pages import ROOT, code_in

PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_in(page)]


@pytest.mark.usefixtures("unoptimized")
def test_the_docstrings():
    results = [doctest.testmod(module) for module in (jaxpool, jaxpool.flax)]
    assert sum(result.attempted for result in results) > 2 * len(jaxpool.__all__)
    assert not any(result.failed for result in results)


def test_the_api_pages_list_each_public_name_once():
    listed = []
    for page in ROOT.glob("docs/api/*.md"):
        for directive, name in re.findall(r"^\.\. (\w+):: (\S+)$", page.read_text(), re.M):
            if directive.endswith("module"):
                module = name
            else:
                listed.append(f"{module}.{name}")
    public = [f"{m.__name__}.{name}" for m in (jaxpool, jaxpool.flax) for name in m.__all__]
    assert sorted(listed) == sorted(public)


def test_the_links_of_the_readme_lead_to_files():
    """The site checks the other pages' links, but leaves out the README's table of pages."""
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / "README.md").read_text())
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages(page):
    if page.name == "models.md" and not importlib.util.find_spec("jax2onnx"):
        pytest.skip("needs the onnx extra")
    command = [sys.executable, "-W", "error", "-c", code_in(page)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
