"""The stock openai SDK, the proxy and a scripted model, each on a real socket."""

from contextlib import ExitStack, contextmanager

import openai
import pytest

from glmstream import AsyncClient
from glmstream.testing import FakeGLM, serve
from glmstream.web import proxy_app
from tests.proxy.support import KEY


class Slot:
    """A server that outlives the apps put in it, since stopping one takes a while."""

    app = None

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await self.app(scope, receive, send)


@contextmanager
def served_slot():
    with serve(slot := Slot()) as slot.url:
        yield slot


@pytest.fixture(scope="package")
def slots():
    with served_slot() as upstream, served_slot() as front:
        yield upstream, front


@pytest.fixture
def model():
    return FakeGLM()


@pytest.fixture
def connect(slots, model):
    """Gives an SDK client of a new proxy. `route` holds options for the proxy's own client."""
    upstream, front = slots

    def connect(*script, route=None, behind=model, **options):
        model.script.extend(script)
        upstream.app = behind
        client = AsyncClient(
            KEY, upstream.url, **{"provider": "zai", "retry_delay": 0} | (route or {})
        )
        front.app = proxy_app(client, **{"identify": lambda _: "ann"} | options)
        sdk = openai.OpenAI(api_key="callers-key", base_url=f"{front.url}/v1", max_retries=0)
        return stack.enter_context(sdk)

    with ExitStack() as stack:
        yield connect


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param
