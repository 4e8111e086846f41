"""The route of AG-UI clients."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.frontends import ag_ui
from glmstream.web.routes.backend import Backend


def routes(backend: Backend) -> list[Route]:
    """A client posts everything to one URL, and cannot resume."""
    return [backend.route("POST", "/ag-ui", _run)]


async def _run(backend: Backend, request: Request) -> Response:
    started = await backend.start(request, ag_ui.parse_request)
    encoder = ag_ui.encoder_for(started.asked, started.round, backend.error_text)
    return backend.follow(started.tab, started.run, encoder, ag_ui.HEADERS)
