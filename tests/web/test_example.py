import runpy

import httpx

from glmstream.testing import Call, FakeGLM, Reply, serve
from tests.web.support import events, result

SUE, BOB = ({"authorization": f"Bearer {name}"} for name in ("sue", "bob"))


def test_the_support_desk(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(pytestconfig.rootpath / "examples/support_desk.py"))
    calls = (
        Call("find_policy", {"topic": "refunds"}),
        Call("refund", {"order": "A17", "cents": 9000}),
    )
    model = FakeGLM(Reply(calls=calls), "Done.")
    example["agent"].client = model.async_client()
    with serve(example["app"]) as url, httpx.Client(base_url=url) as http:
        assert http.get("/refunds").status_code == 401
        http.headers["authorization"] = "Bearer ann"
        asked = http.post("/api/chats/c/messages", json={"text": "Refund A17", "model": "thorough"})
        [cited] = [each["sources"] for each in events(asked) if each["type"] == "tool_result"]
        assert cited == [{"url": "https://acme.example/help/refunds", "title": "Refunds"}]
        assert model.requests[0]["reasoning_effort"] == "high"

        token = result(asked)["pending"][0]["approval_id"]
        own = {"decisions": [{"approval_id": token, "approved": True}]}
        assert http.post("/api/chats/c/decisions", json=own).status_code == 403
        assert http.get("/refunds", headers=BOB).json() == []
        for headers, cents, status in [(BOB, 5000, 404), (SUE, -5, 400), (SUE, 5000, 200)]:
            response = http.post(f"/refunds/{token}", json={"cents": cents}, headers=headers)
            assert response.status_code == status
        assert example["REFUNDABLE"]["acme/ann", "A17"] == 4000

        used = http.get("/api/chats/c").json()["usage"]["total_tokens"]
        assert example["spent"]["acme/ann"] == used > 0
        example["spent"]["acme/ann"] = example["QUOTA"]
        assert http.post("/api/chats/c/messages", json={"text": "More"}).status_code == 402
        assert http.delete("/me").json() == {"erased": 1}
        assert http.get("/api/chats").json()["chats"] == []
