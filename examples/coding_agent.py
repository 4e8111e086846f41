"""A small coding agent for the current folder (extra `mcp`, and ZAI_API_KEY).

Type a task. What you type while it works steers it, and Ctrl-C stops the work but not the chat.
Any arguments are an MCP server's command, whose tools are added.
"""

import queue
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from mcp import Client, StdioServerParameters

import glmstream as g

typed: queue.Queue[str] = queue.Queue()
run: g.SyncRun | None = None


def inside(path: str) -> Path:
    if not (file := Path(path).resolve()).is_relative_to(Path.cwd()):
        raise g.ToolError("That is outside the project.")
    return file


@g.tool(read_only=True, errors=(OSError, UnicodeError))
def read(path: str) -> str:
    """A file's text."""
    return inside(path).read_text("utf-8")


@g.tool(errors=(FileNotFoundError,))
def edit(path: str, old: str, new: str) -> str:
    """Replace a text that occurs once in a file. With an empty `old`, create the file."""
    file = inside(path)
    text = file.read_text("utf-8") if old or file.exists() else ""
    if text.count(old) != 1:
        raise g.ToolError("`old` must occur exactly once.")
    file.write_text(text.replace(old, new), "utf-8")
    return "Saved."


@g.tool(needs_approval=True)
def shell(command: str, context: g.ToolContext) -> str:
    """Run a shell command."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, shell=True, errors="replace", **pipes) as process:
        while not context.cancelled.is_set():
            with suppress(subprocess.TimeoutExpired):
                return f"{process.communicate(timeout=0.1)[0]}[exit {process.returncode}]"
        process.kill()
    return "Stopped."


def listen() -> None:
    for line in filter(str.strip, sys.stdin):
        if not (run and run.send(line.strip())):
            typed.put(line.strip())
    typed.put("")


def show(event: g.Event) -> None:
    match event:
        case g.ContentDelta(text):  # A model's text must not be able to drive the terminal.
            print("".join(c for c in text if c.isprintable() or c in "\n\t"), end="", flush=True)
        case g.ToolResult(name=name, error_code=code):
            print(f"\n[{name}: {code or 'ok'}]", flush=True)
        case g.TurnRetrying():
            print("\n[asking again]")
        case g.RunFinished(result) if result.outcome != "paused":
            print(f"\n[{result.error.message if result.error else result.outcome}]")


def ask(prompt: str) -> str:
    print(prompt, end="", flush=True)
    return typed.get()


def chat(agent: g.Agent) -> None:
    global run
    transcript, decisions = g.Transcript(), {}
    while decisions or (task := ask("> ")):
        run = agent.stream_sync(transcript if decisions else transcript.add(task), decisions)
        with suppress(KeyboardInterrupt, g.GLMStreamError), run:
            for event in run:
                show(event)
        transcript = run.result.transcript
        decisions = {
            call.id: g.Approve() if ask(f"{call.arguments!r}? [y/n] ") == "y" else g.Deny()
            for call in run.result.pending
        }


with ExitStack() as stack, suppress(KeyboardInterrupt):
    tools = [read, edit, shell]
    if command := sys.argv[1:]:
        server = Client(StdioServerParameters(command=command[0], args=command[1:]))
        tools += stack.enter_context(g.mcp_tools_sync(server, read_only="hints"))
    threading.Thread(target=listen, daemon=True).start()
    window = g.Window(max_tokens=150_000, summarize=True)
    chat(g.Agent("glm-5.3", tools, "You are a careful programmer.", window=window, max_steps=200))
