"""Each bad model in the corpus gives exactly the message that stands under it."""

from pathlib import Path

import pytest

import mdpdsl

CORPUS = ("\n" + (Path(__file__).parent / "bad_models.txt").read_text("utf-8")).split("\n=== ")[1:]


@pytest.mark.parametrize("entry", CORPUS, ids=[entry.partition("\n")[0] for entry in CORPUS])
def test_message(entry):
    text, message = entry.partition("\n")[2].split("\n---\n")
    with pytest.raises(mdpdsl.MdpError) as caught:
        mdpdsl.check(mdpdsl.parse(text, name="bad.mdp"))
    assert str(caught.value) == message.rstrip()


def test_an_error_cannot_steer_the_terminal():
    with pytest.raises(mdpdsl.MdpError) as caught:
        mdpdsl.parse('a --> "\x1b[2J"')
    assert "\x1b" not in str(caught.value)
    assert "\\x1b[2J" in str(caught.value)
