"""What a request may be, and what it does to the conversation."""

import subprocess
import sys

import httpx
import jsonschema
import pytest

from glmstream import Agent
from glmstream.web import SQLiteStore, chat_app
from tests.web.support import error_codes, events, result

JSON = {"content-type": "application/json"}
ROUTES = ["/ai-sdk", "/ag-ui", "/chats/c/messages", "/chats/c/decisions"]


async def test_bad_requests_get_a_clear_4xx(launch):
    ann = await launch(max_request_bytes=1000)
    for route in ROUTES:
        for status, content, headers in [
            (401, "{}", JSON | {"x-user": ""}),
            (415, "{}", {"content-type": "text/plain"}),
            (413, " " * 1001, JSON),
            (400, "{", JSON),
            (400, "[]", JSON),
            (400, '{"text": " "}', JSON),
        ]:
            response = await ann.post(route, content=content, headers=headers)
            assert (response.status_code, list(response.json())) == (status, ["error"])
    assert ann.backend.model.requests == []


async def test_another_site_cannot_stop_a_run_with_a_form(ann):
    await ann.leave_at("tool_progress", "hold")
    response = await ann.post("/chats/c/stop", headers={"sec-fetch-site": "cross-site"})
    assert response.status_code == 415
    assert (await ann.history())["running"]


async def test_one_run_for_a_chat_and_a_few_for_a_user(launch):
    ann = await launch(max_runs_per_user=2, on_busy="reject")
    await ann.leave_at("tool_progress", "hold")
    assert (await ann.say("say")).status_code == 409
    await ann.leave_at("tool_progress", "hold", chat="second")
    assert (await ann.say("say", chat="third")).status_code == 429
    assert (await ann.say("say", headers={"x-user": "bob"})).status_code == 200
    await ann.post("/chats/c/stop")
    assert (await ann.say("say", chat="third")).status_code == 200


async def test_the_user_reaches_tools_and_authorize(ann):
    await ann.say("note")
    refused = result(await ann.say("note", headers={"x-user": "guest"}))
    assert error_codes(refused["messages"]) == ["unauthorized"]
    assert ann.effects == ["note by ann"]


@pytest.mark.parametrize("user", [True, object(), {"name": "ann"}, PermissionError()])
async def test_what_is_no_id_opens_no_chat(user, tmp_path):
    app = chat_app(Agent("glm"), identify=lambda _: user, store=SQLiteStore(tmp_path / "chats.db"))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as browser:
        with pytest.raises(TypeError, match="identify must return the user's id"):
            await browser.get("http://app/chats/c")


@pytest.mark.parametrize("mistake", [{"identify": "me"}, {"deps": {}}, {"store": "chats.db"}])
def test_a_wrong_setup_is_refused_at_once(mistake):
    with pytest.raises(TypeError, match=min(mistake)):
        chat_app(Agent("glm"), **{"identify": str} | mistake)


async def test_deps_can_be_made_from_the_request(launch):
    ann = await launch(deps=lambda request, user: f"{user} via {request.method}")
    await ann.say("note")
    assert ann.effects == ["note by ann via POST"]


async def test_a_message_sent_twice_is_answered_once(ann):
    await ann.say("note", id="m1")
    assert (await ann.say("note", id="m1")).status_code == 409
    assert len(ann.effects) == 1


async def test_regenerating_repeats_reads_but_no_write(ann):
    await ann.say("note", id="m1")
    await ann.say("lookup", id="m2")
    await ann.say("lookup", id="m2", replace=True)
    assert ann.backend.asked["lookup o"] == 4
    await ann.say("note", id="m1", replace=True)
    history = await ann.history()
    assert [m["role"] for m in history["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert history["message_ids"] == ["m1"]
    assert len(ann.effects) == 1


async def test_editing_replaces_the_message_and_all_after_it(ann):
    await ann.say("lookup", id="m1")
    await ann.say("say", id="m2")
    await ann.say("say", id="m1", replace=True)
    assert [m["content"] for m in (await ann.history())["messages"]] == ["say o", "All done."]


async def test_attachments_reach_the_model_and_come_back(ann):
    url = "data:image/png;base64,AAAA"
    await ann.say("say", files=[{"url": url, "media_type": "image/png"}])
    sent = ann.backend.model.requests[0]["messages"][0]["content"]
    assert sent[1] == {"type": "image_url", "image_url": {"url": url}}
    shown = (await ann.history(format="ai-sdk"))["messages"][0]["parts"]
    assert shown[0] == {"type": "file", "mediaType": "image/png", "url": url}
    local = {"url": "file:///secret.png", "media_type": "image/png"}
    assert (await ann.say("say", files=[local])).status_code == 400


@pytest.mark.parametrize("shown", [False, True])
async def test_failures_are_logged_and_masked_unless_asked_for(launch, caplog, shown):
    ann = await launch(**({"error_text": lambda failure: failure.message} if shown else {}))
    response = await ann.say("broke")
    assert result(response)["outcome"] == "provider_error"
    for text in (response.text, str(await ann.history())):
        assert ("4711" in text, "1113" in text, "'quota'" in text) == (shown, shown, False)
    assert "4711" in caplog.text


async def test_events_match_the_published_schema(ann):
    validator = jsonschema.Draft202012Validator((await ann.get("/events.schema.json")).json())
    for scene in ("retry", "garbled", "refund+lookup", "broke"):
        assert all(map(validator.is_valid, events(await ann.say(scene))))
    assert not validator.is_valid({"type": "content_delta"})


async def test_a_chat_that_no_route_could_name_is_never_begun(ann):
    message = {"role": "user", "parts": [{"type": "text", "text": "say o"}]}
    response = await ann.post("/ai-sdk", json={"id": "team/42", "messages": [message]})
    assert (response.status_code, ann.backend.model.requests) == (400, [])


UNDER_A_CAP = r"""
import asyncio, resource, sys
from glmstream import Agent
from glmstream.testing import FakeGLM
from glmstream.web import SQLiteStore, chat_app
from tests.web.support import Browser, InProcess

async def main():
    agent = Agent("glm", client=FakeGLM("Hello.").async_client())
    app = chat_app(agent, identify=lambda _: "ann", store=SQLiteStore(sys.argv[1]))
    http = Browser("", None, InProcess(app))
    resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
    for item in (b"[]", b"{}", b'""', b"0", b'{"a":"\""}'):
        body = b'{"text":"Hi","x":[%b0]}' % ((item + b",") * (31 * 2**20 // (len(item) + 1)))
        headers = {"content-type": "application/json"}
        response = await http.post("http://app/chats/c/messages", content=body, headers=headers)
        print(response.status_code)
    await app.aclose()

asyncio.run(main())
"""


def test_a_body_of_countless_values_is_refused_under_a_memory_cap(tmp_path, pytestconfig):
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path / "chats.db"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.stdout.split() == ["413"] * 5, done.stderr


async def test_commas_and_quotes_in_a_string_are_no_values(embed):
    table = '\\","{[' * 300_000
    assert (await embed().say("say", table=table)).status_code == 200


async def test_too_many_files_rounds_or_page_tools_are_refused(embed):
    ann = embed(client_tools=True)
    files = [{"url": "https://example.com/a.png", "media_type": "image/png"}] * 101
    assert (await ann.say("say", files=files)).status_code == 413
    messages = [{"id": "u", "role": "user", "content": "say o"}]
    history = [*messages, {"role": "assistant", "content": "Hi"}] * 2001
    body = {"model": "glm", "messages": history + messages}
    assert (await ann.post("/v1/chat/completions", json=body)).status_code == 413
    tools = [{"name": f"tool_{number}"} for number in range(128)]
    body = {"threadId": "c", "runId": "r", "messages": messages, "tools": tools}
    assert (await ann.post("/ag-ui", json=body)).status_code == 400
    assert await ann.chats.list("ann") == []
