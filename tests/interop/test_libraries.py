"""Faults at the border with other libraries: worker processes, Dask, Numba's cache and SciPy."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.model import transitions as rows
from mdpdsl.runtime import executors
from mdpdsl.runtime import kernels as kernel

ROOT = Path(mdpdsl.__file__).parent.parent


def test_a_script_without_a_main_guard_can_sweep_after_an_lp(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import mdpdsl\n"
        "model = mdpdsl.example('car_rental')\n"
        "value = mdpdsl.solve(model, 'lp').start_value\n"
        "runs = mdpdsl.sweep(model, {'gamma': [0.9]}, method='lp', jobs=2).runs\n"
        "print(abs(runs[0].start_value - value) < 1e-5)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("True\n", "")


@contextmanager
def loopback_cluster():
    from distributed import LocalCluster

    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", **addresses
    ) as cluster:
        yield cluster


@pytest.mark.filterwarnings("ignore")
def test_losing_the_last_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(executors, "SECONDS_FOR_A_WORKER", 0.3)
    with (
        loopback_cluster() as cluster,
        executors.executor(scheduler=cluster.scheduler_address) as pool,
    ):
        assert pool.submit(time.sleep, 0.6).result() is None  # Slow work is not a loss.
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        with pytest.raises(MdpError, match="has no worker"):
            pool.submit(abs, -1).result(20)


@pytest.mark.filterwarnings("ignore")
def test_other_versions_on_a_cluster_are_named(monkeypatch):
    from distributed import Client

    def refusal():
        with pytest.raises(MdpError) as caught, executors.executor(scheduler=address):
            pass
        return caught.value.message

    def changed(client):
        reports = get_versions(client)
        next(iter(reports["workers"].values()))["packages"].update(change)
        return reports

    def older_identity(comm=None):
        raise AssertionError("an older scheduler takes no n_workers, so this is never reached")

    get_versions = Client.get_versions
    with loopback_cluster() as cluster:
        address = cluster.scheduler_address
        monkeypatch.setattr(executors, "__version__", "0.0.1")
        assert f"has mdpdsl {mdpdsl.__version__}, but this program has mdpdsl 0.0.1" in refusal()
        monkeypatch.setattr(Client, "get_versions", changed)
        change = {"python": "3.9.1.final.0"}
        assert f"worker at {address} has Python 3.9, but" in refusal()
        change = {"distributed": "2024.1.0"}
        assert "has Dask 2024.1.0, but" in refusal()
        monkeypatch.setitem(cluster.scheduler.handlers, "identity", older_identity)
        assert "cannot work with the scheduler" in refusal()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "what://127.0.0.1:1", 7])
def test_what_is_no_address(address):
    with pytest.raises(MdpError, match="not the address"), executors.executor(scheduler=address):
        pass


def test_threads_run_beside_the_caller():
    with executors.executor(threads=True) as pool:
        assert pool.submit(threading.get_ident).result() != threading.get_ident()


def count_up(counter):
    counter[0] += 1
    if counter[0] > 1:
        raise ValueError("counted twice")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A folder that holds the compiled `count_up`."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert counts_once()
    return tmp_path


def counts_once():
    counter = np.zeros(1)
    kernel.compile_kernel(count_up)(counter)
    return counter[0] == 1


@pytest.mark.parametrize(("pattern", "length"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 500)])
def test_a_truncated_cache_is_written_anew(cache, pattern, length):
    (file,) = cache.rglob(pattern)
    file.write_bytes(file.read_bytes()[:length])
    assert counts_once()
    assert counts_once()
    assert file.stat().st_size > length


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_that_cannot_be_written_is_done_without(cache, pattern):
    (file,) = cache.rglob(pattern)
    file.unlink()
    file.mkdir()
    assert counts_once()


def test_a_kernel_that_raises_is_not_run_again(cache):
    counter = np.ones(1)
    with pytest.raises(ValueError, match="counted twice"):
        kernel.compile_kernel(count_up)(counter)
    assert counter[0] == 2


@pytest.mark.parametrize("worth_scipy", [0, np.inf])
def test_a_product_keeps_a_transition_that_underflows(worth_scipy, monkeypatch):
    monkeypatch.setattr(rows, "WORTH_SCIPY", worth_scipy)
    step = rows.Rows(np.array([0, 2, 3]), np.array([0, 1, 1]), np.array([1e-200, 1, 1]))
    twice = dict(step.then(step)[0])
    assert 0 < twice[0] < 1e-100
    assert twice[1] == 1
