"""What the round trips compare."""

import numpy as np

import mdpdsl
from mdpdsl.model.model import OpenModel


def bundled():
    """The names of the bundled models that are one model."""
    models = {name: mdpdsl.example(name) for name in mdpdsl.examples()}
    return [name for name, m in models.items() if not (isinstance(m, OpenModel) or m.hidden)]


def assert_close(found, expected):
    expected = np.asarray(expected, float)
    scale = abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=0, atol=1e-8 * scale)
