import re
import shutil

import pytest
from markets import ROOT

import calibrated_sizing as cs

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|yaml)")], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in "configs", "data", "strategies":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": __name__}
    for code in blocks(page, "python"):
        exec(code, names)
    for text in blocks(page, "yaml"):
        (tmp_path / "example.yaml").write_text(text)
        names["comparison"] = cs.run("example.yaml")
    assert len(names) > 1


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert len(links) > 20
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_readme_quotes_the_quickstarts_verdict():
    quoted = " ".join(line[2:] for line in PAGES[0].read_text("utf-8").splitlines() if line.startswith("> "))
    assert quoted == cs.run(ROOT / "configs/quickstart.yaml", {"engine": "fast"}).verdict
