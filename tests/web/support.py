import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pytest
from httpx_sse import EventSource

from tests.web.backend import effects

BOB = {"x-user": "bob"}
on_every_store = pytest.mark.parametrize(
    "store_url", ["sqlite", "postgres", "redis"], indirect=True
)


class Browser(httpx.AsyncClient):
    """Ann's browser, on the native routes of the chat `c` about the order `o`."""

    def __init__(self, url, folder, transport=None):
        options = {"headers": {"x-user": "ann"}, "timeout": 30, "verify": False}
        super().__init__(base_url=f"{url}/api", transport=transport, **options)
        self.folder = folder

    @property
    def effects(self):
        return effects(self.folder, "o")

    def open_gate(self):
        (self.folder / "o.open").touch()

    async def say(self, scene, chat="c", headers=None, **fields):
        body = {"text": f"{scene} o", **fields}
        return await self.post(f"/chats/{chat}/messages", json=body, headers=headers)

    async def decide(self, *decisions, chat="c", headers=None):
        body = {"decisions": decisions}
        return await self.post(f"/chats/{chat}/decisions", json=body, headers=headers)

    async def pause(self, scene="refund", **options):
        """Run into a pause, and return the approvals that would end it."""
        pending = result(await self.say(scene, **options))["pending"]
        return [{"approval_id": each["approval_id"], "approved": True} for each in pending]

    async def leave_at(self, kind, scene, chat="c"):
        """Start a run, and hang up at its first event of a kind. Returns the frames so far."""
        body, seen = {"text": f"{scene} o"}, []
        async with self.frames("POST", f"/chats/{chat}/messages", json=body) as stream:
            async for frame in stream:
                seen.append(frame)
                if frame.data and frame.json()["type"] == kind:
                    return seen
        raise AssertionError(f"no {kind}")

    @asynccontextmanager
    async def frames(self, method, url, **options):
        async with self.stream(method, url, **options) as response:
            assert response.status_code == 200
            frames = EventSource(response).aiter_sse()
            yield frames
            await frames.aclose()

    async def history(self, chat="c", **params):
        return (await self.get(f"/chats/{chat}", params=params)).raise_for_status().json()

    async def rounds(self, **params):
        return (await self.history(format="rounds", **params))["rounds"]

    async def switch(self, reply_id):
        return await self.post("/chats/c/branch", json={"round": reply_id})

    async def until_effect(self, effect):
        async def happened():
            return effect in self.effects

        await until(happened)


class InProcess(httpx.AsyncBaseTransport):
    """Serves an app on the test's own event loop. Unlike httpx's `ASGITransport`, it streams."""

    def __init__(self, app):
        self.app = app

    async def handle_async_request(self, request):
        requests, replies = asyncio.Queue(), asyncio.Queue()
        requests.put_nowait({"type": "http.request", "body": await request.aread()})
        scope = {
            "type": "http",
            "method": request.method,
            "path": request.url.path,
            "query_string": request.url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
        }
        serving = asyncio.create_task(self.app(scope, requests.get, replies.put))
        serving.add_done_callback(lambda _: replies.put_nowait(None))

        class Body(httpx.AsyncByteStream):
            async def __aiter__(self):
                while message := await replies.get():
                    yield message.get("body", b"")

            async def aclose(self):
                requests.put_nowait({"type": "http.disconnect"})
                await asyncio.gather(serving, return_exceptions=True)

        start = await replies.get()
        return httpx.Response(start["status"], headers=start["headers"], stream=Body())


def events(response):
    assert response.status_code == 200, response.text
    lines = response.text.split("\n")
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def result(response):
    return events(response)[-1]["result"]


def error_codes(messages):
    contents = [message["content"] for message in messages if message["role"] == "tool"]
    return [json.loads(text)["error_code"] if "error_code" in text else None for text in contents]


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
