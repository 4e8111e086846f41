import asyncio
import gc
import threading
import warnings

import pytest

from tests.client.raw_server import RawServer
from tests.client.support import AsyncDriver, SyncDriver


@pytest.fixture(params=[SyncDriver, AsyncDriver], ids=["sync", "async"])
def driver(request):
    """Makes either kind of client, behind one async interface."""
    return request.param()


@pytest.fixture
async def raw(driver, caplog):
    """Starts a `RawServer` and gives it with a default client. Afterwards, nothing may be left."""
    servers, clients = [], []

    def start(*script, server=None, **options):
        servers.append(server := server or RawServer(*script))
        clients.append(client := driver.client(**{"base_url": server.url} | options))
        return server, client

    threads, tasks = set(threading.enumerate()), asyncio.all_tasks()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        yield start
        left = asyncio.all_tasks() - tasks - {asyncio.current_task()}
        while clients:
            await driver.close(clients.pop())
        for server in servers:
            server.close()
        async with asyncio.timeout(10):  # Not `join`: a watchdog's last timer may be starting.
            while set(threading.enumerate()) - threads:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        await asyncio.sleep(0)
        gc.collect(1)
    assert not left
    assert [str(warning.message) for warning in caught] == []
    assert [record.message for record in caplog.get_records("call")] == []
