import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import AsyncExitStack, contextmanager
from glob import glob

import pytest
import redis

from conftest import program
from glmstream.core import new_id
from glmstream.testing import serve
from tests.web.backend import Backend, open_store
from tests.web.support import Browser, InProcess


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running_redis(folder, port, *options):
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen([*command, *options], cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not answers(port):
                time.sleep(0.02)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def answers(port):
    try:
        with redis.Redis("127.0.0.1", port, retry=None) as client:
            return client.ping()
    except redis.ConnectionError:
        return False


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("redis"), free_port(), "--appendonly", "yes") as url:
        yield url


@pytest.fixture(scope="session")
def postgres_server():
    """Gives a function that makes a schema, and returns a URL that uses it."""
    programs = os.path.dirname(program(*glob("/usr/lib/postgresql/*/bin/initdb"), "initdb"))
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # It will not run as root.
    url = f"postgresql://postgres@127.0.0.1:{port}/postgres"

    def run(name, *arguments):
        command = [f"{programs}/{name}", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def new_schema():
        run("psql", url, "-c", f"CREATE SCHEMA {(schema := f's{new_id()}')}")
        return f"{url}?search_path={schema}"

    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())
        run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync")
        run("pg_ctl", "-D", "data", "-l", "log", "start", "-o", f"-p {port} -h 127.0.0.1 -k '' -F")
        yield new_schema
        run("pg_ctl", "-D", "data", "stop", "-m", "immediate")


@pytest.fixture
def store_url(request, tmp_path):
    """SQLite, unless the test is marked `on_every_store`."""
    match getattr(request, "param", "sqlite"):
        case "postgres":
            return request.getfixturevalue("postgres_server")()
        case "redis":
            with redis.Redis.from_url(url := request.getfixturevalue("redis_server")) as client:
                client.flushall()
            return url
    return str(tmp_path / "chats.db")


@pytest.fixture
async def launch(store_url, tmp_path):
    """Starts a backend on the test's store, and gives a browser that is signed in to it."""
    async with AsyncExitStack() as stack:

        async def launch(log_seconds=3600, **options):
            backend = Backend(tmp_path, open_store(store_url, log_seconds=log_seconds), **options)
            browser = Browser(stack.enter_context(serve(backend.app)), tmp_path)
            browser.backend = backend
            return await stack.enter_async_context(browser)

        yield launch


@pytest.fixture
async def ann(launch):
    return await launch()


@pytest.fixture
async def embed(store_url, tmp_path):
    """`launch` without a server, for tests that reach into the app: it shares their event loop."""
    async with AsyncExitStack() as stack:

        def embed(**options):
            backend = Backend(tmp_path, open_store(store_url), **options)
            stack.push_async_callback(backend.chats.aclose)
            browser = Browser("http://app", tmp_path, InProcess(backend.app))
            browser.backend, browser.chats = backend, backend.chats.chats
            return browser

        yield embed
