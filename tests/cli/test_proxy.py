"""`glmstream proxy`, in a process of its own."""

import re
from contextlib import contextmanager

import httpx
import openai
import pytest

from glmstream.testing import FakeGLM, Reply
from tests.cli.support import interrupt, process, served
from tests.proxy.support import KEY, REQUEST

OWN_KEY = "the-proxys-own-key"


@contextmanager
def proxy(*options):
    with process("proxy", "--port", 0, "--api-key-env", "A", *options, A=KEY, B=OWN_KEY) as child:
        greeting = child.stdout.readline().decode()
        assert KEY not in greeting and OWN_KEY not in greeting
        yield re.search(r"http://127\.0\.0\.1:\d+/v1", greeting)[0]


def test_on_loopback_any_key_will_do_but_no_other_name(route):
    with (
        proxy(*route(FakeGLM("Hi")), "--model", "glm-x") as url,
        openai.OpenAI(api_key="any", base_url=url) as sdk,
    ):
        assert [model.id for model in sdk.models.list()] == ["glm-x"]
        assert sdk.chat.completions.create(**REQUEST).choices[0].message.content == "Hi"
        assert httpx.get(f"{url}/models", headers={"host": "rebound.example"}).status_code == 403


def test_with_a_key_of_its_own_only_that_will_do(route):
    with proxy(*route(FakeGLM("Hi")), "--proxy-key-env", "B") as url:
        for given, status in (
            (b"x", 401),
            (b"\xe9", 401),
            (KEY.encode(), 401),
            (OWN_KEY.encode(), 200),
        ):
            headers = {"authorization": b"Bearer " + given, "host": "proxy.example"}
            response = httpx.post(f"{url}/chat/completions", json=REQUEST, headers=headers)
            assert response.status_code == status
        assert httpx.get(f"{url}/models").status_code == 401


def test_ctrl_c_in_mid_stream_is_quiet_and_no_success(route):
    with (
        served("proxy", "--port", 0, *route(FakeGLM(Reply("Hi", fault="stall")))) as (child, url),
        httpx.stream("POST", f"{url}/chat/completions", json=REQUEST | {"stream": True}) as reply,
    ):
        assert interrupt(child) == (130, "")
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--host", "0.0.0.0"], "Beyond loopback"),
        (["--host", ""], "Beyond loopback"),
        (["--proxy-key-env", "UNSET"], "16 or more"),
        (["--proxy-key-env", "SHORT"], "16 or more"),
        (["--proxy-key-env", "ZAI_API_KEY"], "not be the provider's"),
    ],
)
def test_it_does_not_start_unguarded(cli, monkeypatch, options, complaint):
    monkeypatch.setattr("glmstream.cli.proxy.listen", lambda *_: pytest.fail("It listened"))
    monkeypatch.setenv("ZAI_API_KEY", KEY)
    monkeypatch.setenv("SHORT", "secret")
    assert complaint in cli("proxy", *options).complaint
