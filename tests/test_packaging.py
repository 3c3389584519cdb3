"""The package as users get it: built, installed, and run away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from importlib.metadata import PathDistribution

import pytest
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import tiops

pytestmark = pytest.mark.cpu_only
INFO = f"tiops-{tiops.__version__}.dist-info"


def run(*command, cwd, **environment):
    environment = {**os.environ, "PYTHONPATH": "", **environment}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_checks_out(python, home, **environment):
    found = run(python, "-c", "import tiops; print(tiops.__file__)", cwd=home, **environment)
    assert found.startswith(str(home))
    report = run(python, "-m", "tiops", "check", "erf", "--dtype", "float32", cwd=home, **environment)
    assert " 0 failures" in report


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "tiops", folder / "tiops", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=folder)
    (path,) = folder.glob("tiops-*.whl")
    return path


def test_the_wheel_holds_the_whole_package_with_its_licence_and_extras(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = message_from_bytes(archive.read(next(name for name in names if name.endswith("/METADATA"))))
    files = {path.relative_to(source).as_posix() for path in (source / "tiops").rglob("*") if path.is_file()}
    assert {name for name in names if ".dist-info/" not in name} == files >= {"tiops/py.typed"}
    assert any(name.endswith("/licenses/LICENSE") for name in names)
    assert set(metadata.get_all("Provides-Extra")) >= {"dask", "jax", "safetensors", "sklearn", "torch", "xarray"}


def test_the_floors_that_are_tested_are_those_declared(wheel):
    declared = {
        canonicalize_name(requirement.name): Version(bound.version)
        for requirement in map(Requirement, PathDistribution(zipfile.Path(wheel, f"{INFO}/")).requires)
        for bound in requirement.specifier
        if bound.operator == ">=" and not re.search("test|bench|darwin|sklearn|3.11", str(requirement.marker))
    }
    pins = re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "tests/floors.txt").read_text())
    assert {name: Version(version) for name, version in pins} == declared


def test_the_installed_wheel_passes_its_check(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", wheel, cwd=tmp_path)
    assert_checks_out(sys.executable, tmp_path, PYTHONPATH=str(tmp_path / "site"))


@pytest.mark.full
def test_an_install_from_a_git_url_brings_all_that_the_check_needs(source, tmp_path):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "tiops", "pyproject.toml", "README.md", "LICENSE"], ["commit", "-m", "All"]:
        run(*git, *command, cwd=source)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", f"git+{source.as_uri()}", cwd=tmp_path)
    assert_checks_out(python, tmp_path)
