import httpx
import pytest
from starlette.responses import Response

from glmstream.web import LocalOnly

LINK = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api", {}, 200),
        ("/api", {"host": "LOCALHOST"}, 200),
        ("/api", {"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ("/api", {"origin": "http://127.0.0.1:8000", "sec-fetch-site": "same-origin"}, 200),
        ("/", LINK, 200),
        ("/api", LINK, 403),
        ("/", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, 403),
        ("/api", {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
        ("/api", {"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, 403),
        ("/", {"host": "localhost.example"}, 403),
        ("/api", {"origin": "https://other.example"}, 403),
        ("/api", {"origin": "http://127.0.0.1:3000"}, 403),
        ("/api", {"origin": "null"}, 403),
    ],
)
async def test_only_this_machine_and_its_own_page_are_answered(path, headers, status):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(LocalOnly(Response()))) as http:
        response = await http.get(f"http://127.0.0.1:8000{path}", headers=headers)
    assert response.status_code == status
