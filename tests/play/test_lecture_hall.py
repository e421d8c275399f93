"""The page on a projector of 1024×768."""

import re

import pytest
from playwright.sync_api import expect

from mdpdsl.runtime import resources
from tests.play.browsing import browsing, serving, write
from tests.play.legibility import faults
from tests.play.steps import IN_A_BROWSER, TWO_STATE, open_model, open_tab, press, report, row

pytestmark = IN_A_BROWSER


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("course")


@pytest.fixture(scope="module")
def window(folder):
    with serving(folder=folder) as (_, address), browsing() as page:
        page.set_viewport_size({"width": 1024, "height": 768})
        page.goto(address)
        yield page


@pytest.fixture
def page(window):
    open_tab(window, "Answer")
    before = window.locator(".nicegui-codemirror").get_attribute("id")
    press(window, "New")
    expect(window.locator(".nicegui-codemirror")).not_to_have_id(before)
    return window


def settle(page):
    expect(page.locator(".report").first).to_be_visible()
    expect(page.locator(".behind, .old")).to_have_count(0)


@pytest.mark.parametrize("name", resources.example_paths())
def test_no_text_is_small_or_cut_off(window, name):
    open_tab(window, "Answer")
    if not window.locator(".models").inner_text().startswith(name):
        open_model(window, name)
    settle(window)
    assert window.locator(".picture").is_visible() == (name != "ten_armed_testbed")
    assert faults(window) == []
    assert window.locator(".picture, .table").evaluate_all(
        "all => all.every(each => each.scrollWidth <= each.clientWidth + 2)"
    )


@pytest.mark.parametrize("tab", ["Formula", "Worked solution", "Step by step"])
def test_formulas_wrap(page, tab):
    open_model(page, "four_by_three")
    open_tab(page, tab)
    settle(page)
    if tab == "Worked solution":
        press(page, "Linear program")
        expect(report(page)).to_contain_text("The dual")
    assert faults(page) == []
    assert page.locator(".aligned, .lines").evaluate_all(
        "all => all.every(each => each.scrollWidth <= each.clientWidth)"
    )


@pytest.mark.parametrize(("columns", "cost"), [(10, 0.04), (14, 1234.5)])
def test_a_wide_grid_with_long_values_fits(page, columns, cost):
    row = ". " * (columns - 1)
    text = f'''discount 0.95
grid """
{row}G
{row}.
"""
terminal when cell(pos) == "G" value 0.25
action go(d in directions):
 pos' = move(pos, d)
 reward -{cost}'''
    write(page, text)
    expect(report(page)).to_contain_text("discount 0.95")
    settle(page)
    assert faults(page) == []
    assert page.locator(".picture").evaluate("e => e.scrollWidth <= e.clientWidth + 2")


def test_a_picture_can_be_enlarged(page):
    open_model(page, "four_by_three")
    settle(page)
    small = page.locator(".picture img").bounding_box()["width"]
    page.locator(".picture").click()
    expect(page.locator(".enlarged img")).to_have_js_property("complete", True)
    assert page.locator(".enlarged img").evaluate("e => e.clientWidth") > 1.5 * small
    press(page, "Close")
    expect(page.locator(".enlarged")).to_have_count(0)


def test_a_long_table_sorts_by_size_and_keeps_its_order(page):
    text = "discount 0\nvar x in 0..99\nvar up in bool\naction a: reward x + up / 2"
    write(page, text)
    headers = page.locator(".ag-header-cell-text")
    expect(headers).to_have_text(["x", "up", "value", "best actions"])
    top = page.locator(".ag-row[row-index='0'] .ag-cell")
    headers.nth(2).click()
    expect(page.locator("[aria-sort=ascending]")).to_have_count(1)
    headers.nth(2).click()
    expect(top).to_have_text(["99", "true", "99.5", "a"])
    write(page, text.replace("reward x", "reward 200 - 2 * x"))
    expect(top).to_have_text(["0", "true", "200.5", "a"])


def test_sarsa_earns_more_on_the_cliff(page):
    open_model(page, "cliff")
    open_tab(page, "Learning")
    expect(report(page)).to_contain_text("Late in learning, sarsa beats q-learning")
    page.get_by_label("length").fill("40")
    expect(report(page)).to_contain_text("20 runs of 40 episodes")
    open_model(page, "ten_armed_testbed")
    expect(report(page)).to_contain_text("1,000 pulls")
    expect(page.locator(".learning :is(.q-select, .q-input):visible")).to_have_count(1)


def test_a_control_shows_only_where_it_is_used(page):
    write(page, "horizon 2\na --go--> a reward 1")
    open_tab(page, "Step by step")
    expect(report(page)).to_contain_text("Backward induction")
    expect(page.get_by_role("button", name="Policy iteration")).to_be_hidden()
    open_tab(page, "Worked solution")
    expect(page.locator(".q-btn[aria-pressed=true]")).to_have_text("In full")
    expect(page.locator(".state")).to_be_hidden()
    open_model(page, "gambler")
    expect(page.locator(".q-btn[aria-pressed=true]")).to_have_text("One state")
    expect(report(page)).to_contain_text("The backup of state")
    page.get_by_label("state", exact=True).fill("capit")
    expect(page.locator(".refusal")).to_contain_text("there is no state capit")
    expect(page.locator(".state")).to_be_visible()


def test_close_marks_can_each_be_reached(page):
    # The best of γ², 0.5 and 0.50001 + 0.002(γ − 0.7) changes at 0.695, and near 0.7071.
    write(
        page,
        "discount γ = 0.9\nterminal end\ns --late--> t\nt --a--> u\nu --a--> end reward 1\n"
        "s --flat--> end reward 0.5\ns --mixed--> v reward 0.49861\nv --a--> end reward 0.002",
    )
    marks = page.locator(".breakpoints button")
    expect(marks).to_have_text(["139/200", "≈ 0.707"])
    expect(marks.last).to_have_attribute("title", re.compile(r"γ ≈ 0\.70712\d+$"))
    marks.first.click()
    expect(row(page, "s")).to_contain_text("flat, mixed")
    marks.last.click()
    expect(page.get_by_label("Value of γ")).to_have_value(re.compile(r"0\.70712"))


def test_a_whole_number_leaves_a_slider_fine(page):
    write(page, "param r = 0.5\ndiscount 0\na --go--> a reward r")
    page.get_by_label("Value of r").fill("3")
    page.keyboard.press("Enter")
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*3\s*go"))
    page.locator("[data-name=r] .track [tabindex='0']").focus()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Value of r")).to_have_value("3.1")


def test_the_cursor_and_undo_survive_a_save_and_an_outside_edit(page, folder):
    write(page, f"{TWO_STATE}# end")
    expect(row(page, "s0")).to_contain_text("5.33333")
    page.keyboard.press("ControlOrMeta+s")
    expect(page.get_by_label("File name")).to_be_focused()
    page.keyboard.type("week1\n")
    expect(page.locator(".models")).to_contain_text("week1.mdp")
    expect(page.locator(".save-as")).to_have_count(0)
    lines, file = page.locator(".cm-line"), folder / "week1.mdp"
    file.write_text(f"# outside\n{file.read_text()}")
    expect(lines.first).to_have_text("# outside")
    page.locator(".cm-content").focus()
    page.keyboard.type("!")
    expect(lines.last).to_have_text("# end!")
    for wanted in ("# outside", "discount 0.5"):
        page.keyboard.press("ControlOrMeta+z")
        expect(lines.first).to_have_text(wanted)
        expect(lines.last).to_have_text("# end")
    page.keyboard.press("ControlOrMeta+z")
    expect(lines.last).not_to_have_text("# end")


def test_the_shortcut_in_save_as_takes_the_new_name(page, folder):
    (folder / "first.mdp").write_text(TWO_STATE)
    page.locator(".models").click()
    page.get_by_role("option", name="first.mdp").click()
    expect(row(page, "s0")).to_contain_text("5.33333")
    write(page, "# another")
    press(page, "Save as")
    expect(page.get_by_label("File name")).to_be_focused()
    page.keyboard.type("second")
    page.keyboard.press("ControlOrMeta+s")
    expect(page.get_by_text("Saved second.mdp")).to_be_visible()
    assert [(folder / f"{x}.mdp").read_text() for x in ("first", "second")] == [
        TWO_STATE,
        "# another",
    ]
