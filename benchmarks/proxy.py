"""CPU per chunk in the proxy's own process, against LiteLLM's proxy on the same streams.

LiteLLM pins many packages, so install `litellm[proxy]` in an environment of its own, and put the
path of its `litellm` program in the variable LITELLM.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import psutil

from benchmarks.harness import MESSAGES, MODEL, table
from benchmarks.paced import CHUNKS, server_process, upstream
from benchmarks.workloads import chat_turn, code, long_text

KEY, ROUNDS, AT_ONCE = "sk-benchmark-key", 3, 50
WORKLOADS = {each.name: each for each in (chat_turn(), long_text(8000), code(8000))}
# What LiteLLM would otherwise download.
_LOCAL = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
_STAY_HOME = {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL}


def _flood(listener):
    """An upstream that sends the workload named in the prompt as fast as it is read."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    async def answer(request):
        async def reads():
            for read in workload.reads:
                yield read

        workload = WORKLOADS[(await request.json())["messages"][0]["content"]]
        return StreamingResponse(reads(), media_type="text/event-stream")

    app = Starlette(routes=[Route("/chat/completions", answer, methods=["POST"])])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _ours(upstream_url, _):
    return [sys.executable, "-m", "glmstream", "proxy", "--base-url", upstream_url]


def _litellm(program):
    def command(upstream_url, folder):
        route = {"model": f"zai/{MODEL}", "api_base": upstream_url, "api_key": KEY}
        config = {"model_list": [{"model_name": MODEL, "litellm_params": route}]}
        (path := Path(folder, "config.yaml")).write_text(json.dumps(config))
        return [program, "--config", path, "--host", "127.0.0.1", "--telemetry", "False"]

    return command


@contextmanager
def _running(command, upstream_url):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | _STAY_HOME | {"LITELLM_MASTER_KEY": KEY}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        line = [*command(upstream_url, folder), "--port", str(port)]
        process = psutil.Popen(line, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while not any(each.status == "LISTEN" for each in process.net_connections()):
                if process.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1/chat/completions", process
        finally:
            process.terminate()
            process.wait()


async def _ask(session, url, workload):
    """Ask once, check that all of the answer came, and return the chunks that the upstream sent."""
    messages = [{"role": "user", "content": workload.name}] if workload else MESSAGES
    async with session.post(url, json={"model": MODEL, "messages": messages, "stream": True}) as r:
        *frames, done = (await r.read()).removesuffix(b"\n\n").split(b"\n\n")
    assert done == b"data: [DONE]", done
    deltas = [choice["delta"] for each in frames for choice in json.loads(each[6:])["choices"]]
    reasoning, content = (
        "".join(delta.get(key) or "" for delta in deltas)
        for key in ("reasoning_content", "content")
    )
    if not workload:
        assert len(content.split()) == CHUNKS
        return CHUNKS
    arguments = "".join(
        call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls") or ()
    )
    sent = "".join(json.dumps(each, ensure_ascii=False) for _, each in workload.calls)
    assert (reasoning, content, arguments) == (workload.reasoning, workload.content, sent)
    return len(workload.reads)


async def _cost(url, process, workload):
    """Microseconds of the proxy's CPU for each chunk, over enough of them to read its clock."""
    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {KEY}"}) as session:
        start, spent, chunks = sum(process.cpu_times()[:2]), 0, 0
        while spent < 0.2:
            asking = (_ask(session, url, workload) for _ in range(1 if workload else AT_ONCE))
            chunks += sum(await asyncio.gather(*asking))
            spent = sum(process.cpu_times()[:2]) - start
    return spent / chunks * 1e6


def main():
    if not (program := os.environ.get("LITELLM")):
        print("\nThe proxy was not measured: LITELLM does not name the litellm program.")
        return
    commands, rows = (_ours, _litellm(program)), []
    for source, workloads in ((upstream, [None]), (_flood, WORKLOADS.values())):
        with ExitStack() as stack:
            upstream_url, _ = stack.enter_context(server_process(1, source))
            proxies = [stack.enter_context(_running(each, upstream_url)) for each in commands]
            for workload in workloads:
                rounds = [
                    [asyncio.run(_cost(*proxy, workload)) for proxy in proxies]
                    for _ in range(1 + ROUNDS)
                ][1:]  # The first warms up.
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                name = workload.name if workload else f"{AT_ONCE} paced streams of text"
                rows.append([name, f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.1f}x"])
    table("µs of CPU per chunk in a proxy", ["Streams", "glmstream", "LiteLLM", "Less by"], rows)


if __name__ == "__main__":
    main()
