from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.ipynb"
EXTRA_CELLS = {
    "faulty": "%%mdp kept\ndiscount 0.5\na --go--> a prob 1/2",
    "unnamed": '%%mdp\ndiscount 0.5\n"<b>$x$" --go--> "<b>$x$" reward 1',
    "default name": "mdpdsl.solve(model, exact=True).values[0]",
    "bad name": "%%mdp two words\ndiscount 0.5\na --go--> a",
    "refusal": "mdpdsl.solve(model).value('nowhere')",
    "bug": "1 / 0",
}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """The tutorial, and then the cells above, run in a real kernel over local sockets."""
    folder = tmp_path_factory.mktemp("nb")
    notebook = nbformat.read(TUTORIAL, as_version=4)
    for name, source in EXTRA_CELLS.items():
        cell = new_code_cell(source, id=name.replace(" ", "-"))
        cell.metadata.tags = ["raises-exception"]
        notebook.cells.append(cell)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    return {cell.id: cell.get("outputs", []) for cell in notebook.cells}


def shown(outputs, kind):
    return "".join(output.get("data", {}).get(kind, "") for output in outputs)


def test_the_tutorial_is_valid_and_stored_without_outputs():
    notebook = nbformat.read(TUTORIAL, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_tutorial_shows_tables_formulas_and_pictures(cells):
    assert "<table>" in shown(cells["robot"], "text/html")
    # V(high) = 2 + 0.9 (0.8 + 0.2 × 0.9) V(high), so V(high) = 2 / 0.118.
    assert "1000/59" in shown(cells["exact"], "text/html")
    assert r"\gamma" in shown(cells["formula"], "text/html")
    assert "<svg" in shown(cells["graph"], "image/svg+xml")
    assert shown(cells["formula-plot"], "image/png") and shown(cells["learn"], "image/png")


def test_the_tutorial_prints_no_warnings(cells):
    outputs = [output for outputs in cells.values() for output in outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


def test_an_error_points_into_the_cell_and_has_no_traceback(cells):
    (error,) = cells["faulty"]
    assert error.output_type == "error"
    assert error.traceback[0].startswith("kept:3:")
    assert "a --go--> a prob 1/2" in error.traceback[1]
    assert "Traceback" not in "".join(error.traceback)


def test_other_refusals_have_none_but_a_bug_keeps_its_own(cells):
    assert cells["refusal"][0].traceback[0] == "error: there is no state nowhere"
    assert "cannot be the name of a variable" in cells["bad-name"][0].traceback[0]
    assert "Traceback" in "".join(cells["bug"][0].traceback)


def test_a_cell_without_a_name_is_kept_as_model_and_its_labels_stay_text(cells):
    assert shown(cells["default-name"], "text/plain") == "Fraction(2, 1)"
    html = shown(cells["unnamed"], "text/html")
    assert "<code>&lt;b&gt;$x$</code>" in html and "<b>" not in html
