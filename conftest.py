"""Settings and guards for `tests/` and `fuzz/`."""

import ipaddress
import os
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from glmstream import PROVIDERS

NPM_CLIENTS = Path(__file__).parent / "tests/web/clients"

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fail a test before it can look up or connect to anything but this machine."""

    def guarded(original, host_of):
        def call(*args, **kwargs):
            host = host_of(*args, **kwargs)
            if not is_loopback(host.decode() if isinstance(host, bytes) else host):
                pytest.fail(f"Tests may use loopback only, not {host!r}")
            return original(*args, **kwargs)

        return call

    def peer(sock, address):
        return None if sock.family == socket.AF_UNIX else address[0]

    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name), peer))
    lookup = guarded(socket.getaddrinfo, lambda host, *_, **__: host)
    monkeypatch.setattr(socket, "getaddrinfo", lookup)


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    keys = {row.key_variable for row in PROVIDERS.values() if row.key_variable}
    proxies = {name for name in os.environ if name.lower().endswith("_proxy")}
    for name in {"ZAI_BASE_URL", *keys, *proxies}:
        monkeypatch.delenv(name, raising=False)


def missing(what):
    """Skip for want of something, except in CI, which has installed it all."""
    if os.environ.get("GLMSTREAM_REQUIRE_ALL"):
        pytest.fail(f"{what}, but GLMSTREAM_REQUIRE_ALL is set")
    pytest.skip(what)


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(
        f"{names[0]} is not on PATH"
    )


def node_with_clients(packages=NPM_CLIENTS):
    if not (packages / "node_modules").exists():
        missing(f"the npm clients are not installed: npm ci --prefix {packages}")
    return program("node")


@pytest.fixture
def captures():
    """The folder of real recordings, which belong to other projects and are not in this one."""
    if not (folder := os.environ.get("GLMSTREAM_CAPTURES")):
        pytest.skip("GLMSTREAM_CAPTURES does not name a folder of recordings")
    return Path(folder)
