"""mdpdsl beside its peers. Run `python -m tests.benchmarks --help` in the checkout."""
