import doctest

import pytest

import mdpdsl


@pytest.mark.parametrize(
    "name",
    [
        "load",
        "parse",
        "example",
        "examples",
        "Model",
        "Policy",
        "from_arrays",
        "to_arrays",
        "from_gymnasium",
        "to_gymnasium",
        "dumps",
        "sweep",
    ],
)
def test_the_example_runs(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(getattr(mdpdsl, name))
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
