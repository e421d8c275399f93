"""What needs no browser: files, the places of errors, and the typesetting."""

import re
import signal

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import mdpdsl
from mdpdsl.play import jobs
from mdpdsl.play.drafts import MAX_BYTES, Drafts, WouldOverwrite
from mdpdsl.play.guard import Guard
from mdpdsl.play.messages import Question, View
from mdpdsl.play.page.data_files import stamps
from mdpdsl.play.page.sliders import scale_for
from mdpdsl.play.typesetting import typeset
from mdpdsl.report.document import Math, paragraph
from mdpdsl.runtime.options import Interface, Option, without_flags, worded_for
from tests.play.browsing import serving, stopped


def test_saving_keeps_line_ends_and_replaces_no_other_file(tmp_path):
    (tmp_path / "a.mdp").write_bytes(b"\xef\xbb\xbfa --> b\r\nb --> a\r\n")
    (tmp_path / "b.mdp").write_text("kept")
    drafts = Drafts(str(tmp_path / "a.mdp"))
    assert drafts.current.text == "a --> b\nb --> a\n"
    drafts.current.text += "c --> a\n"
    drafts.save("a.mdp")
    assert (tmp_path / "a.mdp").read_bytes() == b"a --> b\r\nb --> a\r\nc --> a\r\n"
    with pytest.raises(WouldOverwrite):
        drafts.save("b")
    assert (tmp_path / "b.mdp").read_text() == "kept"


@pytest.mark.parametrize("name", ["../out.mdp", "..\\out", "link.mdp", "C:out", "", "a\0"])
def test_nothing_is_saved_outside_the_folder(tmp_path, name):
    (inside := tmp_path / "inside").mkdir()
    (inside / "link.mdp").symlink_to(tmp_path / "out.mdp")
    with pytest.raises(mdpdsl.MdpError):
        Drafts(str(inside / "new.mdp")).save(name, overwrite=True)
    assert {path.name for path in tmp_path.rglob("*")} == {"inside", "link.mdp"}


def opened(file, text):
    file.write_text(text)
    return Drafts(str(file))


def unsaved(drafts):
    return sorted(draft.text for draft in drafts.unsaved())


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda file: None, ""),
        (lambda file: file.write_text(""), ""),
        (lambda file: file.mkdir(), "a.mdp is not a file"),
        (lambda file: file.write_bytes(b"\xe9"), "a.mdp is not UTF-8"),
        (lambda file: file.write_text("#" * (MAX_BYTES + 1)), "a.mdp is too large"),
    ],
)
def test_a_text_outlasts_its_file_while_another_model_is_open(tmp_path, spoil, problem):
    drafts = opened(file := tmp_path / "a.mdp", "only copy")
    drafts.current = drafts.all["two_state"]
    file.unlink()
    spoil(file)
    assert unsaved(drafts) == ["only copy"]
    assert drafts.all["a.mdp"].problem.startswith(problem)


def test_a_text_that_is_replaced_is_unsaved_until_it_has_a_file(tmp_path):
    drafts = opened(file := tmp_path / "a.mdp", "first")
    file.write_text("revised elsewhere")
    assert unsaved(drafts) == [] and drafts.current.text == "revised elsewhere"
    drafts.current.text = "mine"
    file.write_text("theirs")
    drafts.save("a", overwrite=True)
    assert unsaved(drafts) == ["theirs"]
    drafts.current = drafts.all["a (from disk, 1)"]
    drafts.save("b")
    assert unsaved(drafts) == [] and (tmp_path / "b.mdp").read_text() == "theirs"


def test_a_text_at_the_limit_can_be_read_again_with_long_line_ends(tmp_path):
    (file := tmp_path / "a.mdp").write_bytes(b"#\r\n")
    drafts = Drafts(str(file))
    drafts.current.text *= MAX_BYTES // 2
    drafts.save("a")
    assert Drafts(str(file)).current.text == drafts.current.text


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no such signal")
def test_a_long_text_is_printed_whole_at_a_hang_up(tmp_path):
    (file := tmp_path / "a.mdp").write_text(text := "\t#\xa0é\n" * 50_000, "utf-8")
    with serving("a.mdp", folder=tmp_path) as (server, _):
        file.unlink()
        assert f"a.mdp was not saved:\n{text}" in stopped(server, signal.SIGHUP)


def test_data_files_are_watched_in_the_models_folder_alone(tmp_path):
    (folder := tmp_path / "inside").mkdir()
    for file in (tmp_path / "out.csv", folder / "a#1.csv"):
        file.write_text("1")
    assert not stamps(f'matrix("../out.csv") matrix("{tmp_path}/out.csv") matrix("\0")', folder)
    assert stamps("param file = “a#1.csv”\nparam P = matrix(file)", folder)


def test_play_refuses_what_is_no_model(run):
    done = run("play", "notes.txt")
    assert done.exit_code == 1 and "give a .mdp file" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "discount 0.5\na --> a reward bonus + 1",
        "  discount 0.5\n  a --> a reward bonus + 1\n",
        "discount 0.5 # 😀\ne\u0301 --> e\u0301\u200b reward bonus + 1 # e\u0301\u200b!",
    ],
)
def test_an_error_is_placed_in_the_text_as_typed(text):
    with pytest.raises(mdpdsl.MdpError) as caught:
        mdpdsl.parse(text)
    (fault,) = jobs.failure(caught.value, text).faults
    assert (fault.line, text[fault.start : fault.end]) == (2, "bonus")


@pytest.mark.parametrize("name", ["stay_or_go", "recycling_robot"])
@pytest.mark.parametrize("view", [View("formula"), View("worked"), View("worked", "lp")])
def test_no_latex_is_left_in_a_tab(name, view):
    html = html_of(mdpdsl.example(name).source.file.text, view)
    assert "<math" in html
    assert not [each for each in ("\\", "$", "<code>", "<mo>[") if each in html]
    assert "<mi>e</mi><mi>x</mi>" not in html


def html_of(text, view):
    return "".join(next(jobs.show(Question(text, "a.mdp"), view)).parts)


def test_a_long_fraction_is_set_as_two_lines_that_wrap():
    above = " + ".join(f"{k} x^{{{k}}}" for k in range(2, 14))
    (html,) = typeset([paragraph(Math("", rf"2 - \frac{{{above}}}{{1 - x}} + 3"))], [])
    before, fraction, after = re.split(r'<span class="fraction">|</span></span>', html)
    above, below = (re.sub("<[^>]*>", "", half) for half in fraction.split("</span><span>"))
    assert above == "+".join(f"{k}x{k}" for k in range(2, 14)) and below == "1−x"
    assert [re.sub("<[^>]*>", "", each) for each in (before, after)] == ["2−", "+3"]
    assert fraction.count("<wbr>") == 12


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("They are long: add {all}.", "They are long."),
        ("use {all}, or make it smaller", "make it smaller"),
        ("add {all}", ""),
        ("there is no state --all", "there is no state --all"),
    ],
)
def test_the_page_advises_no_flag(message, left):
    with worded_for(Interface.PAGE):
        assert without_flags(message.format(all=Option.ALL)) == left


def test_a_formula_opens_on_a_symbol_that_works():
    text = "param n = 2\nparam r = 3\naverage\nvar x in 0..n\naction a: reward r"
    view = View("formula", settings=(("n", "0..10"), ("r", "0..10")))
    assert next(jobs.show(Question(text, "a.mdp"), view)).choice == "r"


def test_the_menu_has_the_folders_models_and_reads_one_when_it_is_chosen(tmp_path):
    (tmp_path / "B.mdp").write_text("theirs")
    (tmp_path / "notes.txt").write_text("no model")
    drafts = opened(tmp_path / "a.mdp", "mine")
    drafts.new()
    drafts.follow_disk()
    assert drafts.menu()[:4] == ["a.mdp", "B.mdp", "untitled 1", "access_control"]
    drafts.choose("B.mdp")
    assert unsaved(drafts) == [] and drafts.current.text == "theirs"


def test_the_address_that_opens_the_browser_works_once():
    guard = Guard(PlainTextResponse("the page"), 8000)
    client, invitation = TestClient(guard), guard.invitation()
    assert guard.token not in invitation
    assert client.get(invitation).text == "the page"
    assert client.get(invitation).status_code == 403


@pytest.mark.parametrize("method", ["vi", "pi"])
@pytest.mark.parametrize("criterion", ["discount 0.5", "horizon 3", "average"])
def test_the_first_step_gives_no_later_one_away(criterion, method):
    text = f"{criterion}\na --rest--> a reward 1\na --work--> a reward 77"
    first, second = (html_of(text, View("steps", method, step)) for step in (0, 1))
    assert "<td>work" in second and ("77" in second or "154" in second)
    # Policy iteration shows which action its first values favour, but not what that is worth.
    assert (
        "77" not in first and "154" not in first and ("<td>work" in first) == ("improved" in first)
    )


def test_the_table_does_not_wait_for_the_picture(monkeypatch):
    drawn = []
    monkeypatch.setattr(jobs, "_image", lambda *_: drawn.append(1) or "drawn")
    messages = jobs.check(Question("discount 0.5\na --> a reward 21", "a.mdp"), View("answer"))
    _, table = next(messages), next(messages)
    assert ">42<" in table.parts[1] and table.awaits_picture and not drawn
    assert list(messages) == [table._replace(picture="drawn", awaits_picture=False)]


def test_a_whole_rate_gets_a_fine_slider():
    text = "param n = 2\nparam μ = 2\ndiscount rate 1\nvar x in 0..n\naction a:\n    reward x\n"
    question = Question(text + "    at rate n * μ:\n        x' = n - x", "a.mdp")
    compiled = next(jobs.check(question, View("answer")))
    steps = {each.name: scale_for(each).step for each in compiled.parameters}
    assert steps == {"n": 1, "μ": 0.1, "α": 0.01}
