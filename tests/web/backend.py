"""A backend whose scripted model plays the scene that the prompt's first word names.

The prompt's second word is an order id. Effects and gates are files, so processes can share them.
Run as a module, it is one worker: `FOLDER STORE_URL SOCKET_FD`.
"""

import asyncio
import socket
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from glmstream import Agent, Source, Tool, ToolContext, ToolReturn, tool
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from glmstream.web import SQLiteStore, chat_app
from glmstream.web.postgres import PostgresStore
from glmstream.web.redis import RedisStore

REASONING = "Think 想\n carefully. "
LOCATE = {
    "name": "locate",
    "parameters": {"type": "object", "properties": {"precise": {"type": "boolean"}}},
}
PAGE = {"type": "object", "properties": {"page": {"type": "integer"}}}
SIGN = Tool(name="sign", parameters=PAGE, needs_approval=True)


async def identify(request):
    return request.headers.get("x-user")


def is_prompt(message):
    is_note = str(message["content"]).startswith(("[Note", "The page"))
    return message["role"] == "user" and not is_note


def calling(*calls, **options):
    return Reply("One moment.", reasoning=REASONING, calls=calls, **options)


def scenes(order):
    lookup, note, hold = (Call(name, {"order": order}) for name in ("lookup", "note", "hold"))
    refund = Call("refund", {"order": order, "amount": 25})
    locate = Call("locate", {"precise": True})
    return {
        "say": [],
        "lookup": [calling(lookup)],
        "both": [calling(lookup, Call("lookup", {"order": "other"}), interleave=True)],
        "retry": [calling(lookup)],
        "rethink": [Reply(calls=[lookup])],
        "fail": [calling(locate, note, finish="network_error")],
        "filtered": [Reply("Forbidden words", reasoning=REASONING, finish="sensitive")],
        "broke": [HTTPError(429, "1113", "account 4711 has no balance")],
        "recover": [calling(Call("lookup", ["{}", f'{{"order":"{order}"}}']))],
        "garbled": [calling(Call("locate", '{"precise":'), Call("locate", {"precise": "very"}))],
        "note": [calling(note)],
        "refund": [calling(refund)],
        "refunds": [calling(refund, Call("refund", {"order": order, "amount": 5}))],
        "refund+lookup": [calling(refund, lookup)],
        "refund+locate": [calling(refund, locate)],
        "refund,hold": [calling(refund), calling(hold)],
        "locate": [calling(locate)],
        "locate+refund": [calling(locate, refund)],
        "locates": [calling(locate, Call("locate", {"precise": False}))],
        "note+locate": [calling(note, locate)],
        "sign": [calling(Call("sign", {}))],
        "refund,retry": [calling(refund), calling(lookup)],
        "refund,fail": [calling(refund)],
        "note,fail": [calling(note)],
        "reuse": [
            calling(Call(name, {"order": order}, id="call_0")) for name in ("lookup", "note")
        ],
        "cite": [calling(Call("cite", {}), sources=[Source("https://example.com/b", "B")])],
        "unknown": [calling(Call("teleport", {"to": "Oslo"}))],
        "hold": [calling(hold)],
        "hold,note": [calling(hold), calling(note)],
        "hold,locate": [calling(hold), calling(locate)],
        "ship": [calling(note, Call("ship", {"order": order}), Call("note", {"order": "later"}))],
        "stall": [calling(note), calling(Call("locate", '{"prec'), fault="stall")],
        "flood": [Reply(["word "] * 5000)],
    }


class Backend:
    def __init__(self, folder, store, agent_for=None, **options):
        self.folder, self.store = folder, store
        self.asked = Counter()
        self.model = FakeGLM(respond=self.respond)
        self.agent = Agent(
            "glm-5.2",
            [*self.tools(), LOCATE, SIGN],
            client=self.model.async_client(),
            authorize=lambda call, user: user != "guest",
        )
        self.chats = chat_app(
            partial(agent_for, self.agent) if agent_for else self.agent,
            store=store,
            **{"identify": identify, "drain_seconds": 0} | options,
        )
        self.app = FastAPI(lifespan=self.chats.lifespan)
        self.app.mount("/api", self.chats)
        self.app.get("/spy/{order}")(self.spy)
        self.app.post("/open/{order}")(self.open_gate)

    def respond(self, request):
        messages = request["messages"]
        at = max(n for n, message in enumerate(messages) if is_prompt(message))
        prompt = messages[at]["content"]
        prompt = prompt if isinstance(prompt, str) else prompt[0]["text"]
        scene, order = prompt.split()
        self.asked[prompt] += 1
        at_last_part = self.asked[prompt] == 1 + scene.count(",")
        if scene.endswith(",fail") and at_last_part:
            return Reply("Void text", finish="model_context_window_exceeded")
        if scene.endswith("retry") and at_last_part:
            call = Call("locate", {"precise": False})
            return Reply("Void text", reasoning="Void thought", calls=[call], fault="reset")
        if scene == "rethink" and at_last_part:
            return Reply(reasoning="Void thought", fault="reset")
        steps = scenes(order)[scene][sum(m["role"] == "assistant" for m in messages[at:]) :]
        return steps[0] if steps else "All done."

    def tools(self):
        async def gate(order):
            while not (self.folder / f"{order}.open").exists():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

        def effect(order, what):
            with (self.folder / f"{order}.effects").open("a") as file:
                print(what, file=file)
            return {"done": what}

        @tool(read_only=True)
        async def lookup(order: str, context: ToolContext):
            context.progress("searching")
            return {"order": order}

        @tool(read_only=True)
        async def hold(order: str, context: ToolContext):
            context.progress("holding")
            await gate(order)
            return "released"

        @tool
        def note(order: str, context: ToolContext):
            return effect(order, f"note by {context.deps}")

        @tool(needs_approval=True)
        def refund(order: str, amount: int):
            return effect(order, f"refund {amount}")

        @tool
        async def ship(order: str):
            effect(order, "ship")
            await gate(order)

        @tool(read_only=True)
        def cite():
            sources = [Source("https://example.com/a", "A"), Source("javascript:alert(1)")]
            return ToolReturn("Found.", ui={"rows": 2}, sources=sources)

        return [cite, lookup, hold, note, refund, ship]

    def spy(self, order: str):
        requests = [r["messages"] for r in self.model.requests if order in str(r["messages"])]
        return {"effects": effects(self.folder, order), "requests": requests}

    def open_gate(self, order: str):
        (self.folder / f"{order}.open").touch()


def effects(folder, order):
    path = folder / f"{order}.effects"
    return path.read_text().splitlines() if path.exists() else []


def open_store(url, **options):
    kinds = {"redis": RedisStore, "postgresql": PostgresStore}
    return kinds.get(url.partition(":")[0], SQLiteStore)(url, **options)


if __name__ == "__main__":
    folder, url, descriptor = sys.argv[1:]
    backend = Backend(Path(folder), open_store(url), lease_seconds=3)
    server = uvicorn.Server(uvicorn.Config(backend.app, log_level="warning"))
    server.run([socket.socket(fileno=int(descriptor))])
