"""The docs' examples run, and print what the docs say."""

import re

import pytest
from helpers import ROOT, run_python

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>> " in page.read_text()]

RUN_PAGE = """
import doctest, re, sys
text = re.sub(r"(?m)^```.*$", "", open(sys.argv[1], encoding="utf-8").read())
test = doctest.DocTestParser().get_doctest(text, {}, sys.argv[1], sys.argv[1], 0)
sys.exit(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed)
"""


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page):
    assert run_python("-c", RUN_PAGE, str(page)).stdout == ""


@pytest.mark.cpu_only
def test_no_python_example_goes_untested_and_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text()
        assert "```python" not in text, f"{page.name}: write examples as pycon blocks, which are run"
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
