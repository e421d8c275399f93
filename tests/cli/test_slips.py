"""Slips in a call, and streams and signals that misbehave."""

import os
import signal
import subprocess
import sys

import click
import pytest

from mdpdsl.cli import COMMANDS, program
from mdpdsl.runtime import resources

MODEL = resources.example_paths()["two_state"]


@pytest.mark.parametrize("name", COMMANDS)
def test_an_option_with_one_value_is_given_once(run, name):
    for option in program.get_command(None, name).params:
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
            done = run(name, MODEL, option.opts[-1], "1", f"{option.opts[0]}=2")
            assert done.exit_code == 2
            assert f"{option.opts[0]} takes one value" in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["solve", "--set", "gamma=0.1", "--set", "gamma=0.2"],
        ["trace", "--start", "0=1", "--start", "0=2"],
        ["sweep", "--vary", "gamma=0.1", "--vary", "gamma=0.2"],
    ],
)
def test_a_name_gets_one_value(run, words):
    done = run(*words, MODEL)
    assert (done.exit_code, "twice" in done.stderr) == (2, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize(
    ("rest", "status", "words"),
    [
        (f"solve '{MODEL}' >/dev/full", 1, "standard output: no space left"),
        ("examples two_state >&-", 1, "cannot write to standard output"),
        ("--help >/dev/full", 1, "no space left"),
        ("solve - <&-", 1, "error: "),
        (f"solve '{MODEL}' 2>&-", 0, ""),
        ("solve none.mdp 2>/dev/full", 1, ""),
    ],
)
def test_a_full_or_closed_stream(rest, status, words):
    command = f"'{sys.executable}' -m mdpdsl {rest}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60)
    assert done.returncode == status
    assert words in done.stderr and done.stderr.count("\n") <= 1


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_native_code():
    # Like a library's solver, this call does not come back to Python for a long time.
    code = """if True:
        import hashlib, signal, mdpdsl, mdpdsl.cli
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def solve(*_, **__):
            print(flush=True)
            hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
        mdpdsl.solve = solve
        mdpdsl.cli.main()
    """
    with subprocess.Popen([sys.executable, "-c", code, "solve", MODEL], stdout=-1) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == -signal.SIGINT
        finally:
            child.kill()


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_an_exponent_is_spelt_whole(encoding):
    text = "discount 0.5\nvar x in 0..14\nterminal when x == 14 value 1\naction a: x' = x + 1"
    done = subprocess.run(
        [sys.executable, "-m", "mdpdsl", "formula", "-"],
        input=text, capture_output=True, encoding=encoding,
        env=os.environ | {"PYTHONIOENCODING": encoding},
    )  # fmt: skip
    assert {f"gamma^{power}" for power in range(2, 15)} <= set(done.stdout.split())
