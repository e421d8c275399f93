"""The page in a real browser. All tests share one server, on this machine, and one browser."""

import re
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.play.browsing import browsing, serving, write
from tests.play.steps import (
    IN_A_BROWSER,
    TWO_STATE,
    downloaded,
    open_model,
    open_tab,
    press,
    report,
    row,
)

pytestmark = IN_A_BROWSER

HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course") / "week1"
    folder.mkdir()
    (folder.parent / "random.py").write_text(
        "raise SystemExit('a file of the student was imported')"
    )
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with serving("week1/mine.mdp", folder=folder.parent) as served:
        yield served


@pytest.fixture(scope="module")
def window(served):
    """No test may make the page fail, or ask for anything that its server does not have."""
    with browsing() as page:
        page.troubles = troubles = []
        own = (served[1], "data:", "blob:")
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message))
        page.on("request", lambda request: request.url.startswith(own) or troubles.append(request))
        page.goto(served[1])
        yield page


@pytest.fixture
def page(window):
    window.troubles.clear()
    open_tab(window, "Answer")
    if window.locator(".models").inner_text().split()[0] != "mine.mdp":
        open_model(window, "mine.mdp")
    yield window
    assert not window.troubles


def status(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request("GET", path, headers=headers)
    code = connection.getresponse().status
    connection.close()
    return code


def test_typing_a_model_gives_its_values(page):
    write(page, "#")
    page.keyboard.type(f"\n{TWO_STATE}")
    # V(s0) = (2 + 4γ) / (1 − γ²) = 16/3.
    expect(row(page, "s0")).to_contain_text("5.33333")
    expect(page.locator(".cm-line")).to_have_text(f"#\n{TWO_STATE}".split("\n"))
    expect(page.locator(".token-k, .token-kd").first).to_have_text("discount")
    expect(page.locator(".result img")).not_to_have_js_property("naturalWidth", 0)


def test_a_slip_is_marked_and_the_last_answer_is_old(page):
    write(page, TWO_STATE)
    expect(row(page, "s0")).to_contain_text("5.33333")
    page.keyboard.type("s1 --wait--> s1 reward bonus")
    expect(page.locator(".faulty")).to_have_text("bonus")
    expect(page.locator(".fault")).to_contain_text("Line 4")
    expect(page.locator(".old-answer")).to_contain_text("This answer is old")
    expect(row(page, "s0")).to_contain_text("5.33333")
    page.keyboard.type("\nparam bonus = 10")
    # Waiting is worth 10 / (1 − γ) = 20, so V(s0) = 2 + 20γ.
    expect(row(page, "s0")).to_have_text(re.compile(r"s0\s*12\s*go"))
    expect(page.locator(".faulty, .fault, .old")).to_have_count(0)


def test_the_policy_changes_where_the_slider_is_marked(page):
    open_model(page, "stay_or_go")
    mark, track = page.locator(".breakpoints button"), page.locator(".track .q-slider")
    expect(mark).to_have_text("1/3")
    box, tick = track.bounding_box(), page.locator(".ticks > *").bounding_box()
    assert tick["x"] + tick["width"] / 2 == pytest.approx(box["x"] + box["width"] / 3, abs=2)

    def drag_to(share):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=3)

    drag_to(0.9)
    page.mouse.down()
    drag_to(0.3)
    # 5 / (2(1 − γ)) at 0.3, and (2 + 4γ) / (1 − γ²) at 0.4.
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*3.57143\s*stay$"))
    drag_to(0.4)
    page.mouse.up()
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*4.28571\s*go$"))
    mark.click()
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*3.75\s*stay, go"))
    page.get_by_label("Put γ back").click()
    expect(page.get_by_label("Value of γ")).to_have_value("0.9")
    page.locator(".track [tabindex='0']").focus()
    page.keyboard.press("ArrowLeft")
    expect(report(page)).to_contain_text("discount 0.89")


def test_the_keyboard_leaves_the_text_and_reaches_the_tabs(page):
    write(page, "discount 0.5\na --stay--> a reward 3\na --go--> b reward 2\nb --go--> a")
    expect(row(page, "a")).to_contain_text("stay")
    for key in ("Escape", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(report(page)).to_contain_text("discount 0.51")
    page.get_by_label("Put γ back").click()
    page.get_by_role("tab", name="Answer").focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("As a function of")).to_be_visible()


def test_an_edit_takes_over_from_its_slider(page):
    write(page, "param r\ndiscount 0.5\na --go--> a reward r")
    page.get_by_label("Value of r").fill("3")
    page.keyboard.press("Enter")
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*6\s*go"))
    write(page, "param r = 4\ndiscount 0.5\na --go--> a reward r")
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*8\s*go"))
    expect(page.get_by_label("Value of r")).to_have_value("4")


def test_the_formula_and_the_working_are_typeset(page):
    write(page, TWO_STATE)
    open_tab(page, "Formula")
    expect(report(page).locator("mfrac").first).to_have_text(re.compile(r"2\+4.+1−.+2"))
    open_tab(page, "Worked solution")
    expect(report(page).locator("math", has_text="5.33333").first).to_be_visible()
    expect(report(page)).not_to_contain_text("\\")


def test_stepping_through_a_grid(page):
    open_model(page, "corner_grid")
    open_tab(page, "Step by step")
    expect(page.locator(".count")).to_contain_text("Step 0 of")
    first = page.locator(".result img").get_attribute("src")
    for step in (1, 2):
        page.get_by_label("Next step").click()
        expect(page.locator(".count")).to_contain_text(f"Step {step} of")
    # After k sweeps, a cell is worth minus its distance from a corner, up to k.
    top = report(page).locator("h4:text('k = 2') + .table tr").first.locator("td")
    expect(top).to_have_text(["0", "-1", "-2", "-2"])
    assert page.locator(".result img").get_attribute("src") != first
    expect(report(page).locator("h4")).to_have_text(["k = 2"])
    press(page, "Policy iteration")
    expect(report(page)).to_contain_text("Policy 0")


def test_a_learner_beside_the_exact_answer(page):
    write(page, TWO_STATE)
    open_tab(page, "Learning")
    expect(report(page)).to_contain_text("sarsa")
    page.locator(".learning .q-select").click()
    page.get_by_role("option", name="Sarsa", exact=True).click()
    page.keyboard.press("Escape")
    expect(row(page, "s0").first).to_have_text(re.compile(r"s0\s*5.3.*5.333"))
    expect(page.locator(".result img")).to_be_visible()


def test_rules(page):
    open_model(page, "inventory")
    press(page, "Rules")
    expect(report(page).locator("pre")).to_contain_text("order(")
    expect(report(page).locator("table")).to_have_count(0)
    open_model(page, "stay_or_go")
    expect(row(page, "a")).to_contain_text("go")


def test_names_stay_text(page):
    name = "<img src=x onerror=alert(1)>$x$"
    write(page, f'discount 0.5\n"{name}" --"<b>go"--> "{name}" reward 1')
    expect(row(page, name)).to_contain_text("<b>go")
    open_tab(page, "Worked solution")
    expect(report(page).locator("math").first).to_contain_text("onerror")
    expect(page.locator(".report").locator("img, b")).to_have_count(0)


def test_data_files_are_read_from_the_models_folder_alone(page, folder):
    (folder / "pay.csv").write_text("pay\n3\n")
    write(page, 'param pay = column("pay.csv", "pay")\ndiscount 0.5\na --go--> a reward sum(pay)')
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*6\s*go"))
    (folder / "pay.csv").rename(folder.parent / "pay.csv")
    write(
        page, 'param pay = column("../pay.csv", "pay")\ndiscount 0.5\na --go--> a reward sum(pay)'
    )
    expect(page.locator(".fault")).to_contain_text("outside the model's folder")
    (folder.parent / "pay.csv").unlink()


def test_downloads(page):
    write(page, TWO_STATE)
    expect(row(page, "s0")).to_contain_text("5.33333")
    assert downloaded(page, "Model (.mdp)") == ("mine.mdp", TWO_STATE.encode())
    assert downloaded(page, "Picture (PNG)")[1].startswith(b"\x89PNG")
    name, latex = downloaded(page, "LaTeX of this tab")
    assert name == "mine-answer.tex" and b"\\documentclass" in latex and b"5.33333" in latex
    write(page, "param r = 1\ndiscount 0.5\na --go--> a reward r")
    page.get_by_label("Value of r").fill("7/2")
    page.keyboard.press("Enter")
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*7\s*go"))
    name, latex = downloaded(page, "LaTeX of this tab")
    assert name == "mine-answer-r=7÷2.tex" and b"With r = 7/2." in latex
    assert b"a,7.0,go" in downloaded(page, "Table (CSV)")[1]


def test_saving_reloading_and_changes_on_disk(page, folder):
    file, text = folder / "mine.mdp", page.locator(".cm-content")
    write(page, f"# typed\n{TWO_STATE}")
    expect(page.locator(".token-c1")).to_have_text("# typed")
    page.reload()
    expect(text).to_contain_text("# typed")
    assert not file.exists()
    page.keyboard.press("ControlOrMeta+s")
    expect(page.get_by_text("Saved mine.mdp")).to_be_visible()
    assert file.read_text() == f"# typed\n{TWO_STATE}"

    file.write_text(f"# first change\n{TWO_STATE}")
    expect(text).to_contain_text("# first change")
    write(page, f"# typed again\n{TWO_STATE}")
    expect(page.locator(".saved")).to_have_text("Not saved")
    file.write_text(f"# second change\n{TWO_STATE}")
    expect(page.locator(".changed")).to_be_visible()
    expect(text).to_contain_text("# typed again")
    press(page, "Save")
    expect(page.locator(".save-as")).to_contain_text("mine.mdp has changed on disk")
    press(page, "Cancel")
    press(page, "Load the file")
    expect(text).to_contain_text("# second change")
    open_model(page, "mine (as typed, 1)")
    expect(page.locator(".token-c1")).to_have_text("# typed")
    open_model(page, "mine (as typed, 2)")
    expect(text).to_contain_text("# typed again")

    press(page, "Save")
    expect(page.get_by_label("File name")).to_be_focused()
    page.get_by_label("File name").fill("../outside.mdp")
    press(page, "Save file")
    expect(page.locator(".save-as")).to_contain_text("give a plain name")
    page.get_by_label("File name").fill("copy")
    press(page, "Save file")
    expect(page.get_by_text("Saved copy.mdp")).to_be_visible()
    made = {path.name for path in folder.parent.rglob("*")}
    assert made == {"week1", "random.py", "mine.mdp", "copy.mdp"}


def test_a_slow_model_shows_progress_and_can_be_stopped(page):
    write(page, TWO_STATE)
    expect(row(page, "s0")).to_contain_text("5.33333")
    slow = "horizon 100000\nvar x in 0..99999\naction a: x' ~ uniform({0, x})\naction b: reward x"
    write(page, slow)
    expect(page.locator(".status .q-linear-progress")).to_be_visible()
    expect(page.locator(".old-answer")).to_contain_text("This answer is old")
    page.keyboard.type(" # still here")
    expect(page.locator(".token-c1")).to_have_text("# still here")
    press(page, "Stop")
    expect(page.locator(".old-answer")).to_contain_text("Stopped")
    expect(page.locator(".status")).to_be_hidden()
    expect(page.locator(".behind:visible")).to_have_count(0)
    write(page, "discount 0.5\nz --go--> z reward 7")
    expect(row(page, "z")).to_contain_text("14")


def test_only_the_printed_address_is_served(page, served):
    address = served[1]
    _, host, token, *_ = urlsplit(address)
    assert host.startswith("127.0.0.1:")
    script = page.locator("script[src$='nicegui.js']").get_attribute("src").removeprefix(token)
    socket = "_nicegui_ws/socket.io/?EIO=4&transport="
    routes = [(script, {}, 200), (f"{socket}polling", {}, 200)]
    for route, headers, accepted in [
        *routes,
        (f"{socket}websocket", HANDSHAKE, 101),
        ("", {}, 200),
    ]:
        for wrong in ("/", f"/{'0' * 32}/", f"{token[:-2]}/", "/%C3%A9/"):
            assert status(address, wrong + route, **headers) == 403
        for other in ("http://other.example", "http://127.0.0.1:1", "null"):
            assert status(address, token + route, **headers, Origin=other) == 403
        assert status(address, token + route, **headers, Host="other.example") == 403
        assert status(address, token + route, **headers, Origin=f"http://{host}") == accepted
    # The last request opened the page anew.
    press(page, "Use it here")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_ctrl_c_prints_what_was_not_saved(page, served):
    write(page, "# not saved yet")
    expect(page.locator(".token-c1")).to_have_text("# not saved yet")
    page.goto("about:blank")
    served[0].send_signal(signal.SIGINT)
    # The workers share this stream, so it ends only when all of them have.
    printed = served[0].communicate(timeout=60)[1]
    assert "# not saved yet" in printed and "Traceback" not in printed
