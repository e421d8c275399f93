import pytest
from matplotlib.figure import Figure


@pytest.fixture
def axes():
    return Figure(layout="constrained").add_subplot()
