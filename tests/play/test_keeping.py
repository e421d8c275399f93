"""In a real browser: no text is lost, and no old answer looks current."""

import re
import signal

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

from mdpdsl.play.drafts import MAX_BYTES
from tests.play.browsing import browsing, serving, stopped, write
from tests.play.steps import (
    IN_A_BROWSER,
    TWO_STATE,
    downloaded,
    open_model,
    open_tab,
    press,
    row,
)

pytestmark = IN_A_BROWSER
TEXTS = re.compile(r"/text\?")
PASTE = """(editor, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  editor.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("course")


@pytest.fixture(scope="module")
def served(folder):
    with serving("mine.mdp", folder=folder) as served:
        yield served


@pytest.fixture(scope="module")
def page(served):
    with browsing() as page:
        page.goto(served[1])
        yield page


@pytest.fixture
def file(page, folder):
    """The open file, which has just been saved."""
    edit_and_save(page, lambda: write(page, "# anew"))
    edit_and_save(page, lambda: write(page, TWO_STATE))
    expect(row(page, "s0")).to_contain_text("5.33333")
    return folder / "mine.mdp"


def edit_and_save(page, edit):
    edit()
    expect(page.locator(".saved")).to_have_text("Not saved")
    page.keyboard.press("ControlOrMeta+s")
    expect(page.locator(".saved")).to_have_text("")


def paste(page, text):
    page.locator(".cm-content").focus()
    page.keyboard.press("ControlOrMeta+a")
    page.locator(".cm-content").evaluate(PASTE, text)


def expect_lines(page, text):
    lines = [re.compile(rf"^{re.escape(line)}‸?\s*$") for line in text.split("\n")]
    expect(page.locator(".cm-line")).to_have_text(lines)


def test_a_text_past_the_limit_is_refused_as_it_arrives(page, file):
    page.reload()  # Now there is nothing else to undo.
    page.get_by_label("The text of the model").focus()
    page.locator(".cm-content").evaluate(PASTE, "# a line of twenty.\n" * 60_000)
    expect(page.get_by_text("more than 500,000 bytes")).to_be_visible()
    page.keyboard.press("ControlOrMeta+z")
    edit_and_save(page, lambda: page.keyboard.insert_text("# kept\n"))
    assert file.read_text() == f"# kept\n{TWO_STATE}"
    # Bytes count, not characters.
    paste(page, "é" * (MAX_BYTES // 2) + "!")
    expect_lines(page, f"# kept\n{TWO_STATE}")


def test_any_text_within_the_limit_is_saved_as_shown(page, file):
    # In NiceGUI's messages, this would take over twice the room that they have.
    line = "#😀é" + '"\\' * 46 + "\n"
    full = line * (MAX_BYTES // len(line.encode()))
    assert len(full.encode()) == MAX_BYTES
    for edit, text in [
        (lambda: paste(page, full), full),
        (lambda: page.keyboard.press("ControlOrMeta+z"), TWO_STATE),
        (lambda: page.keyboard.press("ControlOrMeta+Shift+Z"), full),
    ]:
        edit_and_save(page, edit)
        assert file.read_bytes() == text.encode()


def test_save_asks_the_editor_and_a_lost_edit_is_sent_again(page, file):
    page.route(TEXTS, lambda route: route.abort())
    write(page, "discount 0.5\nz --go--> z reward 7")
    expect(page.locator(".cut-off")).to_be_visible()
    press(page, "Save")
    expect(page.locator(".save-as")).to_contain_text("Nothing was saved")
    assert file.read_text() == TWO_STATE
    press(page, "Cancel")
    assert downloaded(page, "Model (.mdp)") == (file.name, b"discount 0.5\nz --go--> z reward 7")
    page.unroute(TEXTS)
    expect(row(page, "z")).to_contain_text("14")
    expect(page.locator(".cut-off")).to_be_hidden()


def test_an_edit_that_arrives_after_the_file_changed_stays_in_the_menu(page, file):
    page.route(TEXTS, lambda route: route.abort())
    write(page, "# late")
    file.write_text("# theirs")
    expect_lines(page, "# theirs")
    page.unroute(TEXTS)
    expect(page.locator(".cut-off")).to_be_hidden()
    page.reload()
    page.locator(".models").click()
    page.get_by_role("option", name="mine (as typed").last.click()
    expect_lines(page, "# late")
    open_model(page, file.name)


def test_typing_goes_on_after_a_disconnection(page, file):
    page.evaluate("void socket.disconnect()")
    expect(page.locator(".cut-off")).to_be_visible()
    write(page, "# refused")
    expect_lines(page, TWO_STATE)
    page.evaluate("socket.io.opts.query.next_message_id = nextMessageId; socket.connect(); 0")
    expect(page.locator(".cut-off")).to_be_hidden()
    edit_and_save(page, lambda: write(page, "# back"))
    assert file.read_text() == "# back"


def test_a_page_that_the_server_forgot_comes_back_with_its_text(page, file):
    write(page, "# typed before a long break")
    with page.expect_event("load"):
        page.evaluate("socket.io.opts.query.client_id = 'gone'; socket.io.engine.close(); 0")
    expect_lines(page, "# typed before a long break")


def test_the_answer_follows_its_data_files(page, file, folder):
    write(page, 'param pay = column("pay.csv", "pay")\ndiscount 0.5\na --go--> a reward sum(pay)')
    expect(page.locator(".fault")).to_contain_text("cannot read")
    (folder / "pay.csv").write_text("pay\n3\n")
    expect(row(page, "a")).to_have_text(re.compile(r"a\s*6\s*go"))
    (folder / "pay.csv").write_text("wage\n3\n")
    expect(page.locator(".fault")).to_contain_text("pay.csv")
    expect(page.locator(".old-answer")).to_contain_text("This answer is old")

    for pay in (4, 5):
        book = Workbook()
        book.active.title, book.active["A1"], book.active["A2"] = "May", "pay", pay
        book.save(folder / "pay.xlsx")
        if pay == 4:
            write(page, 'discount 0.5\na --go--> a reward sum(column("pay.xlsx#May", "pay"))')
        expect(row(page, "a")).to_have_text(re.compile(rf"a\s*{2 * pay}\s*go"))


def test_the_answer_is_not_that_of_an_unreadable_file(page, file):
    file.write_bytes(b"# caf\xe9")
    expect(page.locator(".unreadable")).to_contain_text("is not UTF-8")
    expect(page.locator(".old .old-answer")).to_contain_text("not that of the file")
    file.write_text("discount 0.5\nz --go--> z reward 7")
    expect(row(page, "z")).to_contain_text("14")
    expect(page.locator(".old")).to_have_count(0)
    expect(page.locator(".unreadable")).to_be_hidden()


def test_a_mended_error_is_not_listed_during_a_slow_compile(page, file):
    open_tab(page, "Worked solution")
    press(page, "One state")
    page.get_by_label("state", exact=True).fill("nowhere")
    page.keyboard.press("Enter")
    expect(page.locator(".refusal")).to_contain_text("nothing to show")
    write(page, "discount 0.5\na --go--> a reward bonus")
    expect(page.locator(".fault")).to_contain_text("bonus")
    write(page, "discount 0.5\nvar x in 0..99999\naction go:\n  x' ~ uniform(0..x)\n  reward x")
    expect(page.locator(".status")).to_be_visible()
    assert page.locator(".fault").count() == 0
    assert page.locator(".refusal").inner_text() == ""
    press(page, "Stop")
    open_tab(page, "Answer")


def test_texts_that_left_the_disk_are_printed_and_the_page_keeps_its_own(page, file, served):
    write(page, "# mine")
    expect(page.locator(".saved")).to_have_text("Not saved")
    file.write_text("# theirs, not kept\x1b[2J")
    press(page, "Keep mine")
    edit_and_save(page, lambda: None)

    (other := file.with_name("other.mdp")).write_text("# replaced")
    open_model(page, "two_state")
    write(page, "# deleted")
    press(page, "Save")
    expect(page.get_by_label("File name")).to_be_focused()
    page.get_by_label("File name").fill(other.name)
    press(page, "Save file")
    press(page, "Replace it")
    expect(page.locator(".models")).to_contain_text(other.name)
    other.unlink()
    expect(page.locator(".saved")).to_have_text("Not saved")
    file.unlink()

    printed = stopped(served[0], signal.SIGINT)
    expect(page.locator(".cut-off")).to_be_visible()
    for text in ("# mine", "# theirs, not kept\\x1b[2J", "# replaced", "# deleted"):
        assert f"was not saved:\n{text}\n" in printed
    assert "Traceback" not in printed

    write(page, "# too late")
    expect_lines(page, "# deleted")
    with page.expect_download() as download:
        press(page, "Download the text")
    assert download.value.path().read_text() == "# deleted"

    # A new server has another secret, and NiceGUI answers a refusal by reloading.
    page.route(served[1], lambda route: route.fulfill(status=403))
    asked = []
    page.on("request", lambda request: request.url == served[1] and asked.append(request))
    page.evaluate("new Promise((done) => socket.once('connect_error', () => done()))")
    expect_lines(page, "# deleted")
    assert not asked
    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload())")
    warning.value.dismiss()
    expect_lines(page, "# deleted")
