"""The docs' examples run, and print what the docs say."""

import gc
import re
import sys
from contextvars import copy_context

import pytest
import sklearn
from helpers import ROOT, run_python

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>> " in page.read_text()]

RUN_PAGE = """
import doctest, pathlib, re, sys
text = re.sub(r"(?m)^```.*$", "", pathlib.Path(sys.argv[1]).read_text(encoding="utf-8"))
test = doctest.DocTestParser().get_doctest(text, {}, sys.argv[1], sys.argv[1], 0)
sys.exit(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed)
"""


@pytest.mark.cpu_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page, monkeypatch):
    """In this process, whose kernels are mostly compiled already."""
    if sys.version_info < (3, 11) and page.stem in ("scipy", "sklearn"):
        pytest.skip("the page says that it needs Python 3.11")
    monkeypatch.setattr(sys, "argv", ["", str(page)])
    gc.collect()  # a page counts memory
    with sklearn.config_context(), pytest.raises(SystemExit, match=r"^0$"):
        copy_context().run(exec, RUN_PAGE, {})


@pytest.mark.full
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_in_a_new_process(page):
    assert run_python("-c", RUN_PAGE, str(page)).stdout == ""


@pytest.mark.cpu_only
def test_no_python_example_goes_untested_and_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text()
        assert "```python" not in text, f"{page.name}: write examples as pycon blocks, which are run"
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
