"""Two processes, each with half the batch, take the training step that one process takes."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

import jaxpool
from tests.sharding import data_parallel
from tests.support.agreement import assert_close


def free_loopback_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return "{}:{}".format(*probe.getsockname())


def worker_environment():
    # gRPC would send even loopback traffic to a proxy.
    kept = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    paths = [str(Path(jaxpool.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    return kept | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def test_a_data_parallel_step_matches_one_process(tmp_path):
    address = free_loopback_address()
    results = [tmp_path / f"{process}.npz" for process in range(data_parallel.PROCESSES)]
    with contextlib.ExitStack() as cleanup:
        workers = []
        for process, result in enumerate(results):
            command = [sys.executable, data_parallel.__file__, address, str(process), result]
            worker = cleanup.enter_context(subprocess.Popen(command, env=worker_environment()))
            cleanup.callback(worker.kill)
            workers.append(worker)
        loss, weights = data_parallel.step(data_parallel.WEIGHTS, data_parallel.IMAGES)
        for worker in workers:
            assert worker.wait(timeout=120) == 0

    assert not np.allclose(weights, data_parallel.WEIGHTS, atol=1e-4)
    for result in results:
        with np.load(result) as theirs:
            assert theirs["devices"] == 4
            assert_close(theirs["loss"], loss)
            assert_close(theirs["weights"], weights)
