"""Tools of a real MCP server over stdio and HTTP."""

import asyncio
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uvicorn
from mcp import Client, StdioServerParameters, types
from mcp.server.lowlevel import Server

from glmstream import ConfigurationError, ToolProgress, ToolResult, mcp_tools, mcp_tools_sync
from tests.agent.support import calls, contents, of, scripted, statuses, watch
from tests.tools.mcp_server import server
from tests.tools.support import error_of, told

PIXEL = "data:image/png;base64,eA=="
SCRIPT = Path(__file__).with_name("mcp_server.py")
STDIO = StdioServerParameters(command=sys.executable, args=[str(SCRIPT)])


def serving(*entries, result=None, heard=None):
    """A client of a server that lists `entries`, one to a page, and gives every call `result`."""

    async def list_tools(_, params):
        page = int((params and params.cursor) or 0)
        entry = types.Tool(**{"input_schema": {"type": "object"}} | entries[page])
        following = str(page + 1) if entries[page + 1 :] else None
        return types.ListToolsResult(tools=[entry], next_cursor=following)

    async def call_tool(_, params):
        if heard is not None:
            heard.append(params.name)
        return types.CallToolResult(**result or {"content": [text("done")]})

    return Client(Server("test", on_list_tools=list_tools, on_call_tool=call_tool))


def text(words):
    return {"type": "text", "text": words}


async def test_tools_are_writes_unless_the_user_says_otherwise():
    async with Client(server) as client:
        plain = await mcp_tools(client)
        total, _, order = await mcp_tools(
            client, read_only=["cart.total"], needs_approval=["order"], prefix="shop_"
        )
        with pytest.raises(ConfigurationError, match="ordre"):
            await mcp_tools(client, needs_approval=["ordre"])
    assert not any(tool.read_only for tool in plain)
    assert (total.name, total.description) == ("shop_cart_total", "Add up a cart.")
    assert (total.read_only, total.needs_approval, order.needs_approval) == (True, False, True)
    assert "$ref" not in json.dumps(total.parameters)


async def test_results_progress_and_errors_come_back():
    lines = {"lines": '[{"count": 2}, {"count": 3}]'}
    turn = calls(("cart_total", lines), ("receipt", {}), "order:tea")
    async with Client(STDIO) as client:
        events, result = await watch(scripted(await mcp_tools(client), turn).stream("Go"))
    total, receipt, order = contents(result.messages)
    assert (total, receipt) == ("5", "Paid.")
    assert [url for each in of(ToolResult, events) for url in each.images] == [PIXEL]
    assert "Sold out." in json.loads(order)["error"]
    [progress] = of(ToolProgress, events)
    assert progress.value == {"progress": 1, "total": 2, "message": "halfway"}


async def test_a_refused_request_is_no_unknown_outcome():
    async with Client(server) as client:
        *_, order = await mcp_tools(client)
        error = await error_of(order, {"item": "unicorn"})
    assert (error["error_code"], error["error"]) == ("tool_error", "No such item.")


async def test_a_write_that_crashes_on_the_server_is_not_run_again():
    async with Client(server) as client:
        script = calls("order:lost"), calls("order:lost", first=1)
        result = await scripted(await mcp_tools(client), *script).run("Go")
    assert statuses(result.messages) == "outcome_unknown not_run"


def test_a_blocking_program_outlives_its_http_server(caplog):
    listener = socket.create_server(("127.0.0.1", 0))
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
    thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
    thread.start()
    client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    with mcp_tools_sync(client, read_only="hints") as tools:
        turn = calls(("cart_total", {"lines": [{"count": 2}]}))
        before = scripted(tools, turn).run_sync("Go")
        web.should_exit = True
        thread.join()
        after = scripted(tools, turn).run_sync("Go")
    assert (contents(before.messages), statuses(after.messages)) == (["2"], "tool_failed")
    assert "The MCP connection had failed" in caplog.text


async def test_a_server_that_dies_in_a_write_leaves_its_outcome_unknown():
    script = calls("order:fatal", "order:tea"), calls(("receipt", {}), first=2)
    async with Client(STDIO) as client:
        tools = await mcp_tools(client, read_only=["receipt"])
        result = await scripted(tools, *script).run("Go")
    assert statuses(result.messages) == "outcome_unknown not_run tool_failed"


async def test_hints_are_believed_only_on_request():
    async with Client(server) as client:
        tools = await mcp_tools(client, read_only="hints", repeatable=["order"])
        with pytest.raises(ConfigurationError, match="in a list"):
            await mcp_tools(client, needs_approval="order")
        with pytest.raises(TypeError, match="need_approval"):
            await mcp_tools(client, need_approval=["order"])
    assert [each.read_only for each in tools] == [True, False, False]
    assert [each.repeatable for each in tools] == [False, False, True]


IMAGE = {"type": "image", "data": "eA==", "mime_type": "image/png"}
LINK = {"type": "resource_link", "name": "log", "uri": "memo://7"}
PDF = {"uri": "memo://8", "blob": "eA==", "mime_type": "application/pdf"}


@pytest.mark.parametrize(
    ("content", "structured", "heard"),
    [
        ([text("1 row")], {"rows": ["ann"]}, '1 row\n{"rows":["ann"]}'),
        ([], {"rows": []}, '{"rows":[]}'),
        ([text('{"a": 1, "b": 2}')], {"a": 1, "b": 2}, '{"a": 1, "b": 2}'),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
        ([LINK], None, "[log](memo://7)"),
        ([IMAGE], {"shot": "eA==", "url": PIXEL}, '{"shot":"[binary data]","url":"[binary data]"}'),
        ([{"type": "resource", "resource": PDF}], None, "[memo://8 (application/pdf) left out]"),
    ],
)
async def test_all_of_a_result_reaches_the_model_once(content, structured, heard):
    result = {"content": content, "structured_content": structured}
    async with serving({"name": "t"}, result=result) as client:
        assert await told(*await mcp_tools(client), {}) == [heard]


async def test_a_text_reply_counts_despite_an_output_schema():
    async with serving({"name": "t", "output_schema": {"type": "object"}}) as client:
        assert await told(*await mcp_tools(client), {}) == ["done"]
        with pytest.raises(RuntimeError, match="output schema"):
            await client.call_tool("t")


async def test_names_that_would_collide_each_reach_their_own_tool():
    names, heard = ["x" * 64 + "_get", "x" * 64 + "_set", "a.b", "a_b"], []
    async with serving(*({"name": name} for name in names), heard=heard) as client:
        tools = await mcp_tools(client)
        await scripted(tools, calls(*((each.name, {}) for each in tools))).run("Go")
    assert (heard, tools[-1].name) == (names, "a_b")


async def test_app_only_and_unusable_tools_are_left_out(caplog):
    broken = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    async with serving(
        {"name": "confirm", "_meta": {"ui": {"visibility": ["app"]}}},
        {"name": "broken", "input_schema": broken},
        {"name": "both", "_meta": {"ui": {"visibility": ["model", "app"]}}},
    ) as client:
        assert [each.name for each in await mcp_tools(client)] == ["both"]
    assert "broken is left out" in caplog.text


def test_a_blocking_program_opens_a_connection():
    turn = calls(("cart_total", {"lines": [{"count": 2}]}))
    before = set(threading.enumerate())
    with pytest.raises(KeyError), mcp_tools_sync(Client(STDIO)) as tools:
        portal = {each for each in set(threading.enumerate()) - before if "portal" in each.name}
        for _ in range(2):
            assert contents(scripted(tools, turn).run_sync("Go").messages) == ["2"]
        raise KeyError
    assert [each.is_alive() for each in portal] == [False]
    assert statuses(scripted(tools, turn).run_sync("Go").messages) == "not_run"


async def test_run_sync_works_from_another_thread_until_the_connection_closes():
    async with serving({"name": "t"}) as client:
        tools = await mcp_tools(client)
        result = await asyncio.to_thread(scripted(tools, calls(("t", {}))).run_sync, "Go")
    assert contents(result.messages) == ["done"]
    assert (await error_of(*tools, {}))["error_code"] == "not_run"


@pytest.mark.parametrize(("patience", "limit"), [(0.05, 60), (60, 0.05)])
async def test_a_loop_that_was_blocked_does_not_write_later(patience, limit, monkeypatch):
    monkeypatch.setattr("glmstream.tools.mcp._SECONDS_TO_BEGIN", patience)
    heard = []
    async with serving({"name": "t"}, {"name": "after"}, heard=heard) as client:
        agent = scripted(await mcp_tools(client, timeout=limit), calls(("t", {})))
        with ThreadPoolExecutor() as elsewhere:
            result = elsewhere.submit(agent.run_sync, "Go").result()
        await asyncio.sleep(0.01)
        await client.call_tool("after")
    assert (statuses(result.messages), heard) == ("not_run", ["after"])


async def test_run_sync_refuses_at_once_to_block_the_connections_loop():
    async with serving({"name": "t"}) as client:
        agent = scripted(await mcp_tools(client), calls(("t", {})))
        with pytest.raises(ConfigurationError, match="mcp_tools_sync"):
            agent.run_sync("Go")
