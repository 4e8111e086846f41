"""`serve` and `demo --web`, short of the browser."""

import signal
import socket
import sys
from contextlib import suppress

import httpx
import pytest
from starlette.testclient import TestClient

from glmstream.cli import workbench
from glmstream.testing import FakeGLM
from tests.cli.support import interrupt, served

MODULE = """
from glmstream import Agent
from glmstream.testing import FakeGLM, Reply
from glmstream.web import chat_app

agent = Agent("glm-5.3", client=FakeGLM(respond=lambda _: "Hi.").async_client())
api = chat_app(agent, identify=lambda _: "own")
make = lambda request, user: agent
broken = lambda request, user: {}["setting"]
stalled = Agent("glm-5.3", client=FakeGLM(Reply("H", fault="stall")).async_client())
keyless = Agent("glm-5.3")
number = 1
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "mine.py").write_text(MODULE)
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def started(cli, monkeypatch):
    """Gives a client of the app that a command line would serve."""

    def start(*argv):
        apps = []
        monkeypatch.setattr(workbench, "listen", lambda app, *_: apps.append(app))
        assert cli(*argv).status == 0
        return TestClient(*apps, "http://127.0.0.1:8000")

    return start


def say(http, **headers):
    return http.post("/api/chats/a/messages", json={"text": "hi"}, headers=headers)


@pytest.mark.parametrize("target", ["mine:agent", "./mine.py:make", "mine:api"])
def test_the_page_and_the_api_are_served_to_this_machine_alone(started, target):
    with started("serve", target) as http:
        assert "main.js" in http.get("/").text
        assert '"text":"Hi."' in say(http).text
        assert say(http, origin="https://other.example").status_code == 403
        assert http.get("/api/chats", headers={"host": "rebound.example"}).status_code == 403
        for body in ({}, [1]):
            assert http.post("/markdown", json=body).status_code == 400
        assert http.post("/markdown", json=["x" * 2**20]).status_code == 413


def test_a_function_that_fails_shows_why(started):
    with started("serve", "mine:broken") as http:
        assert say(http).json() == {"error": "KeyError: 'setting'"}


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("mine", "MODULE:NAME"),
        ("absent.app:agent", "no module absent.app"),
        ("mine:absent", "has no absent"),
        ("mine:number", "must be an Agent"),
        ("mine:keyless", "ZAI_API_KEY"),
    ],
)
def test_a_wrong_target_is_one_message(cli, target, said):
    assert said in cli("serve", target).complaint


def test_a_modules_own_missing_import_is_not_hidden(cli, tmp_path):
    (tmp_path / "mine.py").write_text("import absent")
    with pytest.raises(ModuleNotFoundError, match="absent"):
        cli("serve", "mine:agent")


def test_a_second_ctrl_c_in_mid_answer_is_quiet_too():
    with (
        served("serve", "mine:stalled", "--port", 0) as (server, url),
        httpx.stream("POST", f"{url}/api/chats/a/messages", json={"text": "hi"}),
    ):
        server.send_signal(signal.SIGINT)
        with suppress(httpx.TransportError):
            while True:  # Until it has taken the first and stopped listening.
                httpx.get(url)
        status, said = interrupt(server)
    assert status == 130 and "Traceback" not in said


def test_a_port_in_use_is_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("serve", "mine:agent", "--port", taken.getsockname()[1])
    assert "another --port" in ran.complaint


def test_the_demo_keeps_its_chats_and_offers_a_real_model_no_scripted_fault(started, route):
    with started("demo", "--web") as http:
        assert "Drop the connection" in http.get("/about").text
    fake = FakeGLM("Real.")
    live = "demo", "--web", "--live", "--model", "glm-5.3", *route(fake)
    with started(*live) as http:
        assert "Drop the connection" not in http.get("/about").text
        say(http)
    with started(*live) as http:
        assert http.get("/api/chats/a").json()["messages"][-1]["content"] == "Real."


@pytest.mark.parametrize("package", ["starlette", "uvicorn"])
@pytest.mark.parametrize("argv", [("demo", "--web"), ("serve", "mine:agent")])
def test_without_the_extra_it_says_how_to_install_it(cli, monkeypatch, package, argv):
    monkeypatch.setitem(sys.modules, package, None)
    assert "pip install 'glmstream[web]'" in cli(*argv).complaint
