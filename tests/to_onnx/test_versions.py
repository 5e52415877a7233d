"""`import jaxpool.onnx` says which jax2onnx to install. These tests run without the extra."""

import importlib.metadata
import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PIN = Requirement(PROJECT["optional-dependencies"]["onnx"][0])


@pytest.mark.parametrize("installed", ["0.17.1", "0.2.0", "0.21.0", "0.200.0", None])
def test_any_other_version_names_the_one_to_install(installed, monkeypatch):
    def version(name):
        if installed is None:
            raise importlib.metadata.PackageNotFoundError(name)
        return installed

    monkeypatch.setattr(importlib.metadata, "version", version)
    with pytest.raises(ImportError, match=r'pip install .*"jax2onnx==0\.20\.\*"'):
        runpy.run_path(ROOT / "jaxpool/onnx.py")
    assert "0.20.0" in PIN.specifier
    assert installed is None or installed not in PIN.specifier
