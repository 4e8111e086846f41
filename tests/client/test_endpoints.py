"""Where requests go and which key goes with them. Every transport here is a mock."""

import httpx
import pytest

from glmstream import ConfigurationError, Provider
from tests.client.support import KEY, Mock

ZAI = "https://api.z.ai/api/paas/v4"
PROXY = "https://proxy.invalid/v4"


@pytest.fixture
def request_of(driver, monkeypatch):
    monkeypatch.setenv("ZAI_API_KEY", KEY + "\n")

    async def request_of(**options):
        await driver.turn(driver.client(mock := Mock(), **options))
        return mock.requests[0]

    return request_of


async def test_by_default_requests_go_to_zai_with_its_key(request_of):
    request = await request_of()
    assert (request.method, request.url) == ("POST", f"{ZAI}/chat/completions")
    assert request.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("base_url", "name"),
    [
        (ZAI + "/", "zai"),
        ("https://API.Z.AI:443/api/paas/v4/chat/completions", "zai"),
        ("https://open.bigmodel.cn/api/paas/v4", "zai-china"),
        ("https://api.z.ai/api/coding/paas/v4", "zai-coding"),
        ("https://open.bigmodel.cn/api/coding/paas/v4", "zai-coding"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://api.together.xyz/v1", "together"),
        ("https://api.fireworks.ai/inference/v1", "fireworks"),
        ("https://api.cerebras.ai/v1", "cerebras"),
        ("https://dashscope.aliyuncs.com/compatible-mode/v1", "dashscope"),
        ("https://integrate.api.nvidia.com/v1", "nvidia"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("http://localhost:8000/v1", "generic"),
        ("https://ws-1.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", "dashscope"),
        ("http://ws-1.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", "generic"),
        ("https://notmaas.aliyuncs.com/compatible-mode/v1", "generic"),
        ("https://api.openai.com/v1", "openai"),
        ("https://api.deepseek.com/v1", "deepseek"),
        ("https://api.moonshot.cn/v1", "kimi"),
        ("https://api.anthropic.com/v1", "anthropic"),
        ("https://api.anthropic.com/v1/chat/completions", "generic"),
        ("https://api.z.ai/api/anthropic", "zai-anthropic"),
        ("https://open.bigmodel.cn/api/anthropic/v1/messages", "zai-anthropic"),
        ("https://api.deepseek.com/anthropic", "deepseek-anthropic"),
        ("https://api.moonshot.ai/anthropic/v1", "kimi-anthropic"),
        ("https://api.minimax.io/anthropic", "generic-anthropic"),
        ("http://localhost:8080/v1/messages", "generic-anthropic"),
    ],
)
def test_the_provider_is_told_from_the_base_url(driver, base_url, name):
    assert driver.zai(Mock(), base_url=base_url).provider.name == name


@pytest.mark.parametrize("base_url", [PROXY, PROXY + "/", PROXY + "/chat/completions"])
async def test_the_path_is_added_once(request_of, base_url):
    assert (await request_of(base_url=base_url)).url == f"{PROXY}/chat/completions"


@pytest.mark.parametrize(
    ("options", "gets_key"),
    [
        ({}, True),
        ({"base_url": PROXY + "/"}, True),
        ({"base_url": ZAI}, True),
        ({"provider": "zai-china"}, True),
        ({"provider": "zai-coding"}, True),
        ({"base_url": "https://other.invalid/v4"}, False),
        ({"base_url": "https://other.invalid/v4", "provider": "zai"}, False),
        ({"base_url": "https://proxy.invalid/elsewhere"}, False),
        ({"base_url": "http://api.z.ai/api/paas/v4", "provider": "zai"}, False),
        ({"base_url": "https://api.z.ai:8443/api/paas/v4"}, False),
        ({"base_url": "https://api.z.ai.invalid/api/paas/v4"}, False),
        ({"base_url": "http://localhost:8000/v1", "provider": "vllm"}, False),
        ({"provider": "ollama"}, False),
    ],
    ids=str,
)
async def test_the_zai_key_goes_only_to_zai_or_its_base_url_variable(
    request_of, monkeypatch, options, gets_key
):
    monkeypatch.setenv("ZAI_BASE_URL", PROXY)
    request = await request_of(**options)
    assert request.headers.get("authorization") == (f"Bearer {KEY}" if gets_key else None)
    assert options or request.url == f"{PROXY}/chat/completions"


async def test_another_provider_gets_its_own_key_on_its_own_host(request_of, monkeypatch):
    with pytest.raises(ConfigurationError, match="OPENROUTER_API_KEY"):
        await request_of(provider="openrouter")
    monkeypatch.setenv("OPENROUTER_API_KEY", "theirs")
    assert (await request_of(provider="openrouter")).headers["authorization"] == "Bearer theirs"
    assert "authorization" not in (await request_of(provider="openrouter", base_url=PROXY)).headers


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/messages"])
async def test_anthropics_path_is_added_once(request_of, ending):
    request = await request_of(base_url=PROXY + ending, provider=Provider(dialect="anthropic"))
    assert request.url == f"{PROXY}/v1/messages"
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert "x-api-key" not in request.headers


async def test_the_key_goes_in_the_headers_that_the_host_reads(request_of, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "theirs")
    for name, sent in ("zai-anthropic", (KEY, f"Bearer {KEY}")), ("anthropic", ("theirs", None)):
        headers = (await request_of(provider=name)).headers
        assert (headers["x-api-key"], headers.get("authorization")) == sent


async def test_a_row_of_the_users_own_works(request_of, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    row = Provider(name="mine", base_urls=(PROXY,), key_variable="MY_KEY")
    assert (await request_of(provider=row)).headers["authorization"] == "Bearer mine"


async def test_a_broken_base_url_variable_matters_only_when_it_is_used(request_of, monkeypatch):
    monkeypatch.setenv("ZAI_BASE_URL", "nonsense")
    assert (await request_of(base_url=PROXY)).url.host == "proxy.invalid"


async def test_a_redirect_is_not_followed_with_the_key(driver):
    mock = Mock(httpx.Response(307, headers={"location": PROXY}))
    http = driver.http(transport=mock, follow_redirects=True)
    error = await driver.error(driver.client(api_key=KEY, http_client=http))
    assert (error.status, len(mock.requests)) == (307, 1)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({}, "set ZAI_API_KEY"),
        ({"api_key": " "}, "set ZAI_API_KEY"),
        ({"api_key": "hunter2\u200b"}, "copy it again"),
        ({"provider": "zia"}, "Choose from zai, "),
        ({"provider": "vllm"}, "needs a base_url"),
        ({"base_url": "localhost:8000"}, "must look like"),
        ({"base_url": "http://localhost:99999"}, "must look like"),
        ({"base_url": "https://me:hunter2@proxy.invalid"}, "credentials"),
    ],
)
def test_a_bad_setup_says_what_to_do(driver, options, says):
    with pytest.raises(ConfigurationError, match=says) as caught:
        driver.client(Mock(), **options)
    assert "hunter2" not in str(caught.value)


async def test_the_users_http_client_is_left_open(driver):
    http = driver.http(transport=Mock())
    client = driver.client(api_key=KEY, http_client=http)
    await driver.turn(client)
    await driver.close(client)
    assert not http.is_closed
