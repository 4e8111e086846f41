"""The stored chat's changes, without a server."""

from glmstream import Agent, Output, Tool
from glmstream.core.failures import interruption
from glmstream.frontends import ChatRequest
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.web.chat import Chat
from tests.web.support import error_codes


async def test_what_the_browser_ran_outlives_a_worker_that_dies_at_once():
    model = FakeGLM(Reply(calls=[Call("click", {"n": 1}), Call("click", {"n": 2})]))
    click = Tool(name="click", parameters={"type": "object"})
    chat, _ = Chat().begin(ChatRequest("c", {"role": "user", "content": "Go"}), "first", {}, 0)
    paused = await Agent("glm", [click], client=model.async_client()).run(chat.messages)
    request = ChatRequest("c", outputs={paused.pending[0].id: Output("clicked")})
    chat, _ = chat.ended(paused, 0).begin(request, "second", {}, 0)
    messages = Chat.parse(chat.model_dump_json()).abandoned(interruption("Died.")).messages
    assert (messages[2]["content"], error_codes(messages)) == ("clicked", [None, "not_run"])
