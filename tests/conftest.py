import pytest
from click.testing import CliRunner

from mdpdsl.cli import program


@pytest.fixture
def run():
    """Call the command line in this process: `run("solve", "-", input=text)`."""

    def call(*words, input=None):
        return CliRunner().invoke(program, list(map(str, words)), input, catch_exceptions=False)

    return call
