"""Models with known answers. `#> ARGS` in a file is a command, and `#: CLAIM` what must hold.

`solve*` runs every method, and `solve**` also `--exact`. Fractions must lie within the reported
bound, and decimals must match to their last digit. With `~` for `=`, five digits must be right.
"""

import json
import re
import shlex
from fractions import Fraction
from pathlib import Path

import pytest
import sympy

METHODS = [["--method", name] for name in ("auto", "lp", "vi", "pi")]
VARIANTS = {0: [[]], 1: METHODS, 2: [*METHODS, ["--exact"]]}


def checks():
    cases = Path(__file__).parent / "cases"
    for path in sorted([*cases.rglob("*.mdp"), *cases.rglob("*.cases")]):
        for block in path.read_text("utf-8-sig").split("\n#> ")[1:]:
            command, *claims = (part.partition("\n")[0] for part in block.split("\n#: "))
            verb, *options = shlex.split(command)
            for variant in VARIANTS[verb.count("*")]:
                # In a `.cases` file, each command names its own table.
                given = (
                    [path, *options]
                    if path.suffix == ".mdp"
                    else [path.parent / options[0], *options[1:]]
                )
                words = [verb.rstrip("*"), *given, *variant]
                name = " ".join([path.stem, *options, *variant])
                yield pytest.param(path.parent, words, claims, id=name)


def assert_number(got, wanted, bound=1e-9):
    if "inf" in wanted:
        assert got == wanted
        return
    last_digit = Fraction(1, 10 ** len(wanted.split(".")[1])) if "." in wanted else 0
    slack = 0 if isinstance(got, str) else Fraction(bound) + abs(Fraction(got)) / 10**15
    assert abs(Fraction(got) - Fraction(wanted)) <= last_digit + slack


def assert_formulas(got, wanted, names):
    symbols = {name: sympy.Symbol(name) for name in names}
    for one, other in zip(got, wanted, strict=True):
        difference = sympy.sympify(one, symbols) - sympy.sympify(other, symbols)
        assert abs(difference.evalf(30)) < 1e-17 if "." in other else sympy.cancel(difference) == 0


def at(answer, path):
    for key in path.split("."):
        answer = answer[int(key) if isinstance(answer, list) else key]
    return answer


def assert_claim(answer, kind, names, wanted):
    row = {row["state"]: row for row in answer.get("states", [])}.get((names and names[0]) or None)
    if kind == "at":
        assert json.dumps(at(answer, names[0])).strip('"') == wanted
    elif kind == "formula":
        got = [piece["values"][names[0]] for piece in answer["pieces"]]
        assert_formulas(got, wanted.split(";"), answer["symbols"])
    elif kind == "breakpoints":
        assert_formulas([piece["to"] for piece in answer["pieces"][:-1]], wanted.split(), [])
    elif kind == "states":
        assert len(answer["states"]) == int(wanted)
    elif kind == "actions":
        assert set(row["actions"]) == set(wanted.split())
    elif kind in ("start", "value"):
        assert_number(row["value"] if row else answer["start_value"], wanted, answer["error_bound"])
    elif kind in ("measures", "shadow_prices"):
        assert_number(answer[kind][names[0]], wanted)
    else:
        assert_number(row[kind].get(names[1], 0), wanted, 1e-7)


def assert_digits(answer, kind, names, wanted):
    if kind == "start":
        got = answer["start_value"]
    elif kind == "at":
        got = at(answer, names[0])
    elif kind in ("measures", "shadow_prices"):
        got = answer[kind][names[0]]
    else:
        got = next(row for row in answer["states"] if row["state"] == names[0])[kind]
        got = got[names[1]] if names[1:] else got
    assert abs(Fraction(got) - Fraction(wanted)) <= abs(Fraction(wanted)) / 10**5


@pytest.mark.parametrize(("folder", "words", "claims"), list(checks()))
def test_case(run, monkeypatch, folder, words, claims):
    monkeypatch.chdir(folder)
    done = run(*words, *([] if claims[0].startswith("shows") else ["--format", "json"]))
    for claim in claims:
        subject, relation, wanted = re.split(" ([=~]) ", claim, maxsplit=1)
        kind, *names = shlex.split(subject)
        assert done.exit_code == (kind == "error"), done.stderr
        if kind == "error":
            assert wanted in done.stderr
        elif kind == "shows":
            assert f" {wanted} " in f" {' '.join(w.rstrip('.,;') for w in done.stdout.split())} "
        else:
            check = assert_digits if relation == "~" else assert_claim
            check(json.loads(done.stdout), kind, names, wanted)
