"""What lies between a client and its server: proxies, private CAs, and the user's HTTP client."""

import http.client
import ssl

import httpx
import pytest
import trustme

from glmstream import AsyncClient, Client, ConfigurationError, ConnectionFailedError, StalledError
from tests.client.raw_server import BEGUN, WHOLE, RawServer, close, silence
from tests.client.support import Mock

BEYOND = "127.0.0.1:9"  # Only ever named to a proxy, which answers in its place.


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(scope="module")
def private_ca(tmp_path_factory):
    """The CA's file, and what starts TLS on a server's socket."""
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(path := tmp_path_factory.mktemp("ca") / "ca.pem")
    return str(path), lambda connection: context.wrap_socket(connection.dup(), server_side=True)


def over_tls(raw, private_ca, *script, **options):
    server = RawServer(*script, greet=private_ca[1])
    return raw(server=server, base_url=server.url.replace("http", "https"), **options)


async def test_an_untrusted_certificate_is_named_and_not_retried(driver, raw, private_ca):
    server, client = over_tls(raw, private_ca, WHOLE)
    error = await driver.error(client)
    assert (type(error), error.retryable) == (ConnectionFailedError, False)
    assert "SSL_CERT_FILE" in str(error)
    assert len(server.connections) == 1


async def test_a_private_ca_is_trusted_from_its_file(driver, raw, private_ca, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", private_ca[0])
    server, client = over_tls(raw, private_ca, WHOLE, WHOLE, [BEGUN, close])
    assert [(await driver.turn(client)).content for _ in range(2)] == ["Hi", "Hi"]
    error = await driver.error(client)
    assert (type(error), error.turn.content) == (ConnectionFailedError, "Hi")
    assert len(server.connections) == 1


def test_a_missing_ca_file_is_named(driver, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(ConfigurationError, match=r"gone\.pem"):
        driver.client(base_url=f"https://{BEYOND}")


def address(server, scheme="http"):
    return server.url.replace("http://", f"{scheme}://ann:hunter2@").removesuffix("/v1")


async def test_a_proxy_gets_plain_requests_with_its_password(driver, raw, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", address(proxy := RawServer(WHOLE)))
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")  # Not used, so no error.
    await driver.turn(raw(server=proxy, base_url=f"http://{BEYOND}")[1])
    [(line, headers)] = proxy.heads
    assert line.startswith(f"POST http://{BEYOND}/".encode())
    assert headers["proxy-authorization"] == "Basic YW5uOmh1bnRlcjI="


@pytest.mark.parametrize("status", [200, 407])
async def test_a_proxy_tunnels_tls_or_says_why_not(driver, raw, private_ca, monkeypatch, status):
    def tunnel(connection):
        with connection.makefile("rb") as reader:
            asked.append((reader.readline(), dict(http.client.parse_headers(reader))))
        connection.sendall(b"HTTP/1.1 %d Said the proxy\r\n\r\n" % status)
        return private_ca[1](connection) if status == 200 else connection

    asked = []
    monkeypatch.setenv("SSL_CERT_FILE", private_ca[0])
    monkeypatch.setenv("HTTPS_PROXY", address(proxy := RawServer(WHOLE, greet=tunnel)))
    _, client = raw(server=proxy, base_url=f"https://{BEYOND}", api_key="a-secret", max_retries=0)
    if status == 200:
        assert (await driver.turn(client)).content == "Hi"
    else:
        said = str(await driver.error(client))
        assert ("407" in said, "hunter2" in said) == (True, False)
    assert asked[0][0].startswith(f"CONNECT {BEYOND}".encode())
    assert "a-secret" not in str(asked)


async def test_a_socks_proxy_is_used(driver, raw, monkeypatch):
    def socks(connection):
        for answer in (b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6)):  # Method, login, connected.
            connection.recv(100)
            connection.sendall(answer)
        return connection

    monkeypatch.setenv("ALL_PROXY", address(proxy := RawServer(WHOLE, greet=socks), "socks5"))
    assert (await driver.turn(raw(server=proxy, base_url=f"http://{BEYOND}")[1])).content == "Hi"


@pytest.mark.parametrize(("scheme", "says"), [("socks5", r"\[socks\]"), ("socks4", "must be")])
async def test_an_unusable_proxy_is_named_unless_bypassed(driver, raw, monkeypatch, scheme, says):
    monkeypatch.setattr("glmstream.client.pools.find_spec", lambda _: None)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://ann:hunter2@{BEYOND}")
    with pytest.raises(ConfigurationError, match=f"ALL_PROXY.*{says}") as caught:
        driver.client(base_url=f"http://{BEYOND}")
    assert "hunter2" not in str(caught.value)
    monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
    assert (await driver.turn(raw(WHOLE)[1])).content == "Hi"


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
async def test_the_users_own_client_works_and_is_left_open(driver, raw, library):
    given = getattr(pytest.importorskip(library), driver.http.__name__)()
    script = [WHOLE, [close], WHOLE, [BEGUN, close], [silence]]
    _, client = raw(*script, http_client=given, max_retries=0, stall_timeout=1)
    assert [(await driver.turn(client)).content for _ in range(2)] == ["Hi", "Hi"]
    errors = [type(await driver.error(client)) for _ in range(2)]
    assert errors == [ConnectionFailedError, StalledError]
    await driver.close(client)
    assert not given.is_closed
    await given.aclose() if driver.kind is AsyncClient else given.close()


def test_any_other_http_client_is_refused_at_once():
    (closed := httpx.Client()).close()
    unusable = [(Client, httpx.AsyncClient()), (AsyncClient, Mock()), (Client, closed)]
    for kind, given in unusable:
        with pytest.raises(ConfigurationError, match=f"must be an httpx.{kind.__name__}"):
            kind("key", http_client=given)


async def test_a_header_cannot_start_another(driver):
    error = await driver.error(driver.zai(Mock()), extra_headers={"x-user": "hunter2\r\nx: y"})
    assert (type(error), "hunter2" in str(error)) == (ConfigurationError, False)
