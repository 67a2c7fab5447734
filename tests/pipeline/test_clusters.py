"""A caller's own cluster: a real scheduler and two worker processes."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack

import dask.config
import pytest
from distributed import Client, LocalCluster, Security, rpc

import gpurqa
from gpurqa import GpurqaError
from gpurqa.pipeline import remote, worker
from gpurqa.pipeline.cluster import LocalWorkers
from gpurqa.pipeline.dispatch import Compute
from gpurqa.pipeline.run import run
from gpurqa.pipeline.settings import Settings
from tests.pipeline.conftest import assert_same, extract, wait_for
from tests.pipeline.test_step import Doubling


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


def test_both_workers_work_and_tasks_in_flight_are_bounded(client, cruise, monkeypatch):
    in_flight, submit = [], remote._Flight.submit

    def counted(flight, task):
        submit(flight, task)
        in_flight.append(len(flight.tasks))

    def executed():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    monkeypatch.setattr(remote._Flight, "submit", counted)
    before = executed()
    extract(cruise, client=client)
    assert len(in_flight) > max(in_flight) == 4
    assert all(count > before[address] for address, count in executed().items())


def test_a_step_runs_on_the_workers(client, cruise, expected):
    summary = run(cruise, Settings(("standard",)), step=Doubling(), compute=Compute(client=client))
    assert summary.table.to_pandas()["double"].tolist() == (2 * expected["area"]).tolist()


def test_a_worker_that_changes_version_after_the_start_is_refused(client, cruise, out):
    def set_version(version):
        import gpurqa

        gpurqa.__version__ = version

    try:
        with pytest.raises(GpurqaError, match=r"has gpurqa 0\.0\.1"):
            extract(cruise, client=client, output=out, progress=lambda _: client.run(set_version, "0.0.1"))
    finally:
        client.run(set_version, gpurqa.__version__)


def test_a_worker_of_another_version_that_joins_late_is_refused(client, cruise, out, expected, tmp_path):
    script = (
        "import asyncio, sys, gpurqa, distributed\n"
        "gpurqa.__version__ = '0.0.1'\n"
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

    with ExitStack() as stack:
        local = LocalWorkers(1, stack)
        wait_for(local.joined)
        own, other = local.client.security, Security.temporary()
        other.tls_ca_file = own.tls_ca_file  # It trusts the cluster, so only the cluster can refuse.
        for address in (local.client.scheduler.address, *local.client.nthreads()):
            assert asyncio.run(ask(address, own))["type"] in ("Scheduler", "Worker")
            for stranger in ((address, other), (address.replace("tls:", "tcp:"), Security())):
                with pytest.raises((OSError, TimeoutError)):
                    asyncio.run(ask(*stranger))


def test_workers_on_one_host_take_different_places(client):
    futures = [client.submit(worker._place_on_host, workers=[name], pure=False) for name in client.nthreads()]
    assert sorted(client.gather(futures)) == [(0, 2), (1, 2)]


def test_gpus_are_dealt_evenly():
    assert [worker.deal(slot, 5, 2) for slot in range(5)] == [(0, 3), (1, 2), (0, 3), (1, 2), (0, 3)]
    assert worker.deal(0, 1, 4) == (0, 1)


@pytest.mark.parametrize(("scheme", "cause"), [("tpc", "unknown address"), ("tls", "certificate")])
def test_an_unusable_address_is_refused_without_a_client(cruise, monkeypatch, scheme, cause):
    monkeypatch.delattr(remote, "Client")
    with pytest.raises(GpurqaError, match=cause):
        extract(cruise, scheduler=f"{scheme}://127.0.0.1:8786")


def test_a_client_excludes_workers(client, cruise):
    with pytest.raises(GpurqaError, match="workers and client"):
        extract(cruise, client=client, workers=2)
