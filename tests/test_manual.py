import re
import shlex

import nbformat
import pytest
from nbclient import NotebookClient

from paddlecls.cli.arguments import parse
from paddlecls.config import load_recipe
from tests.helpers import ROOT, python

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_recipe_keys_are_the_schemas():
    generated = python("-X", "utf8", ROOT / "tools/document_recipe_keys.py").stdout
    assert "train.epochs" in generated
    assert generated in (ROOT / "docs/recipes.md").read_text("utf-8")


def test_the_reference_is_the_docstrings():
    generated = python("-X", "utf8", ROOT / "tools/document_api.py").stdout
    assert "Classifier.predict_proba(pictures, *, bgr=False)" in generated
    assert generated == (ROOT / "docs/api.md").read_text("utf-8")


@pytest.mark.parametrize("page_path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_commands_are_accepted(page_path):
    text = page_path.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page_path.parent / link).exists(), link
    for command in re.findall(r"^paddlecls (.+)$", text, re.MULTILINE):
        options = parse(shlex.split(command, comments=True))
        if options.command == "train":
            load_recipe(options.config, options.overrides)


def test_the_notebook_runs_and_shows_its_plots():
    notebook = nbformat.read(ROOT / "notebooks/rare_animals.ipynb", 4)
    notebook.cells[1].source += "\nEPOCHS = 1"
    NotebookClient(notebook, timeout=200).execute()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in shown) == 6
    printed = "".join(output.get("text", "") for output in shown)
    assert printed.count("Total params") == 4
    assert any("<th>parameters" in each.get("data", {}).get("text/html", "") for each in shown)
