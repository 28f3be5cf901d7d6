"""The package as a newcomer meets it: imports, the demo, the manual's examples and the notebooks."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import python

import logreg_xp as lx

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python\n" in page.read_text("utf-8")
]


def test_heavy_libraries_load_only_when_needed():
    python("""
import sys, logreg_xp as lx
assert not {"jax", "sklearn", "scipy", "matplotlib", "plotly", "narwhals"} & set(sys.modules)
lx.LogisticRegression().fit([[0], [1]], [0, 1]).predict([[2]])
lx.plot.sigmoid
assert not {"jax", "matplotlib", "plotly"} & set(sys.modules)
""")


def test_the_reference_covers_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [
        name
        for name in [*lx.__all__, *lx.plot.__all__]
        if getattr(lx, name, lx.plot) and not re.search(rf"`(lx\.)?{name}[`(]", reference)
    ] == []


def test_demo():
    printed = python("import runpy; runpy.run_module('logreg_xp', run_name='__main__')")
    assert re.search(r"numpy +cpu.*\njax ", printed) and "agrees with jax.grad" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples(page, tmp_path, monkeypatch):
    """A page's ``python`` blocks run in order. One that needs a cluster is marked ``py`` instead."""
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    plt.close("all")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_on_the_other_backend(path):
    """The committed outputs show one backend at work, so this runs the other."""
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells) and path.stat().st_size < 10**6
    other = {"numpy": "jax", "jax": "numpy"}
    cells[0].source, count = re.subn(
        r'backend = "(\w+)"', lambda found: f'backend = "{other[found[1]]}"', cells[0].source
    )
    assert count == 1
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert [
        output.text
        for cell in cells
        for output in cell.outputs
        if output.get("name") == "stderr" and "Warning" in output.text
    ] == []
