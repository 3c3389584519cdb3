"""The docs' examples run and print what the docs say, and their links lead somewhere."""

import gc
import re
import sys
from contextvars import copy_context

import pytest
import sklearn
from helpers import ROOT, run_python

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in MANUAL}
PAGES = [page for page in MANUAL if ">>> " in TEXTS[page]]

RUN_PAGE = """
import doctest, pathlib, re, sys
text = re.sub(r"(?m)^```.*$", "", pathlib.Path(sys.argv[1]).read_text(encoding="utf-8"))
if sys.version_info < (3, 11):  # which these sections say that they need
    text = re.sub(r"(?ms)^## (SciPy|scikit-learn)$.*?(?=^## )", "", text)
test = doctest.DocTestParser().get_doctest(text, {}, sys.argv[1], sys.argv[1], 0)
sys.exit(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed)
"""


@pytest.mark.cpu_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page, monkeypatch):
    """In this process, whose kernels are mostly compiled already."""
    monkeypatch.setattr(sys, "argv", ["", str(page)])
    gc.collect()  # a page counts memory
    with sklearn.config_context(), pytest.raises(SystemExit, match=r"^0$"):
        copy_context().run(exec, RUN_PAGE, {})


@pytest.mark.full
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_in_a_new_process(page):
    assert run_python("-c", RUN_PAGE, str(page)).stdout == ""


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", TEXTS[page])


def anchors(page):
    """Return the names that GitHub gives to a page's headings, but for those of a repeated one, which may move."""
    names = [
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    ]
    return {name for name in names if names.count(name) == 1}


def check_link(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = (folder / path).resolve() if path else page
    assert target.exists(), link
    assert not anchor or anchor in anchors(target), link


@pytest.mark.cpu_only
@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_no_python_example_goes_untested_and_links_lead_somewhere(page):
    assert "```python" not in TEXTS[page], "write examples as pycon blocks, which are run"
    for link in re.findall(r"\]\((?!http)([^)]+)", re.sub(r"`[^`]*`", "", prose(page))):
        check_link(page.parent, link, page)


@pytest.mark.cpu_only
def test_the_readme_lists_every_page():
    for page in MANUAL[1:]:
        assert f"]({page.relative_to(ROOT).as_posix()})" in TEXTS[ROOT / "README.md"]


@pytest.mark.cpu_only
@pytest.mark.parametrize("folder", ["tiops", "scripts", "bench", "tests", "docs"])
def test_the_pages_that_code_names_exist(folder):
    for source in (ROOT / folder).rglob("*.py"):
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source.read_text(encoding="utf-8")):
            check_link(ROOT, link)


@pytest.mark.cpu_only
@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    for path in re.findall(r"`((?:tiops|scripts|bench|tests)/[\w./-]+)`", TEXTS[page]):
        assert (ROOT / path).exists(), path
