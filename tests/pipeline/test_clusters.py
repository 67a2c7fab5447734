"""A caller's own cluster: a real scheduler and two worker processes."""

import asyncio
import os
import subprocess
import sys
from functools import partial

import cv2
import dask.config
import pytest
from distributed import Client, LocalCluster, Security, rpc
from threadpoolctl import threadpool_info, threadpool_limits

import gpurqa
from gpurqa import GpurqaError
from gpurqa._core import gpu
from gpurqa.pipeline import Executor, Task, worker
from gpurqa.synthetic.coccolith_fields import draw_field
from tests.pipeline.conftest import assert_same, extract, wait_for


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
        ) as made,
        Client(made, set_as_default=False) as client,
    ):
        yield client


def test_a_client_or_an_address_gives_the_same_table(client, cruise, out, expected):
    assert_same(extract(cruise, client=client), expected)
    extract(cruise, scheduler=client.scheduler.address, output=out)
    assert_same(out, expected)
    assert client.submit(abs, -1).result() == 1


def test_both_workers_work_and_tasks_are_listed_only_a_little_ahead(client):
    listed = []
    tasks = (listed.append(number) or Task(number, 1.0) for number in range(40))
    processes = set()
    for done, (_, process) in enumerate(Executor(client=client).map(lambda _: os.getpid(), tasks)):
        assert len(listed) <= done + 4
        processes.add(process)
    assert len(listed) == 40
    assert len(processes) == 2


def test_predict_sweep_and_detect_run_on_the_workers(client, cruise):
    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    model = gpurqa.train(cruise, features="standard", model="lda")
    for call in (
        partial(gpurqa.predict, model, cruise),
        lambda **where: gpurqa.sweep(cruise, m=[2, 3], tau=1, eps=1, **where).scores,
        partial(gpurqa.detect, draw_field(0, (400, 500), coccoliths=3, debris=0).image),
    ):
        before = executed()
        assert_same(call(client=client), call())
        assert executed() > before


def test_the_callers_cluster_is_left_as_it_was(client, cruise):
    def state(dask_worker):
        threads = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return threads, cv2.getNumThreads(), set(dask_worker.plugins), dict(os.environ)

    extract(cruise, client=client)
    client.run(lambda: threadpool_limits(3) and None)
    before = client.run(state)
    extract(cruise, client=client)
    assert client.run(state) == before
    assert all(set(threads) == {3} for threads, *_ in before.values())


def test_a_worker_that_changes_version_after_the_start_is_refused(client, cruise, out):
    def set_version(version):
        from gpurqa.pipeline import worker

        worker.VERSION = version

    try:
        with pytest.raises(GpurqaError, match=r"has gpurqa 0\.0\.1"):
            extract(cruise, client=client, output=out, progress=lambda _: client.run(set_version, "0.0.1"))
    finally:
        client.run(set_version, gpurqa.__version__)


def test_a_worker_of_another_version_that_joins_late_is_refused(client, cruise, out, expected, tmp_path):
    script = (
        "import asyncio, sys, gpurqa._core, distributed\n"
        "gpurqa._core.VERSION = '0.0.1'\n"
        "async def serve():\n"
        "    options = {'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0', 'dashboard': False}\n"
        "    async with distributed.Worker(sys.argv[1], nthreads=4, **options) as worker:\n"
        "        await worker.finished()\n"
        "asyncio.run(serve())"
    )
    late = []

    def join(_):
        if not late:
            late.append(subprocess.Popen([sys.executable, "-c", script, client.scheduler.address]))
            client.wait_for_workers(3, timeout=120)

    try:
        with pytest.raises(GpurqaError, match=r"has gpurqa 0\.0\.1.*again to resume"):
            extract(cruise, client=client, output=out, progress=join)
    finally:
        late[0].kill()
        late[0].wait()
        wait_for(lambda: len(client.nthreads()) == 2)
    extract(cruise, client=client, output=out)
    assert_same(out, expected)


def test_the_local_cluster_answers_only_to_its_own_key():
    async def ask(address, security):
        with dask.config.set({"distributed.comm.timeouts.connect": "30s" if security is own else "300ms"}):
            async with rpc(address, connection_args=security.get_connection_args("client")) as server:
                return await server.identity()

    with Executor() as executor:
        local = executor._start_workers(1)
        own, other = local.security, Security.temporary()
        other.tls_ca_file = own.tls_ca_file  # It trusts the cluster, so only the cluster can refuse.
        for address in (local.scheduler.address, *local.nthreads()):
            assert asyncio.run(ask(address, own))["type"] in ("Scheduler", "Worker")
            for stranger in ((address, other), (address.replace("tls:", "tcp:"), Security())):
                with pytest.raises((OSError, TimeoutError)):
                    asyncio.run(ask(*stranger))


def test_workers_on_one_host_take_different_places(client):
    futures = [client.submit(worker.place_on_host, workers=[name], pure=False) for name in client.nthreads()]
    assert sorted(client.gather(futures)) == [(0, 2), (1, 2)]


def test_gpus_are_given_out_in_turn(monkeypatch):
    monkeypatch.setattr(gpu, "device_count", lambda: 2)
    shares = [gpu.Share(place, 5) for place in range(5)]
    assert [(share.device, share.sharers) for share in shares] == [(0, 3), (1, 2), (0, 3), (1, 2), (0, 3)]
    assert (gpu.Share().device, gpu.Share().sharers) == (None, 1)


@pytest.mark.parametrize(("scheme", "cause"), [("tpc", "unknown address"), ("tls", "certificate")])
def test_an_unusable_address_is_refused_without_a_client(cruise, monkeypatch, scheme, cause):
    monkeypatch.setattr("distributed.Client", pytest.fail)
    with pytest.raises(GpurqaError, match=cause):
        extract(cruise, scheduler=f"{scheme}://127.0.0.1:8786")


def test_a_client_excludes_workers(client, cruise):
    with pytest.raises(GpurqaError, match="workers=` and `client="):
        extract(cruise, client=client, workers=2)
