"""The example coding agent, driven as a person at a terminal would."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from glmstream.testing import Call, FakeGLM, Reply, serve
from tests.agent.support import contents, statuses

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_it_edits_asks_is_steered_and_survives_ctrl_c(tmp_path):
    (tmp_path / "a.py").write_text("x = 1\n")
    edit = Call("edit", {"path": "a.py", "old": "1", "new": "2"})
    model = FakeGLM(
        Reply(calls=[Call("read", {"path": "../a.py"}), Call("stock", {"item": "x"}), edit]),
        Reply(calls=[Call("shell", {"command": "cat a.py"})]),
        Reply("Thinking", pause_before_finish=1),
        Reply(calls=[Call("shell", {"command": "touch began; exec sleep 60"})]),
        "Still here.",
    )
    command = [sys.executable, EXAMPLES / "coding_agent.py"]
    command += [sys.executable, EXAMPLES / "mcp_tools.py", "serve"]
    with (
        serve(model) as url,
        subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | {"ZAI_BASE_URL": url, "ZAI_API_KEY": "key"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as agent,
    ):

        def answer(prompt, line):
            seen = ""
            while not seen.endswith(prompt):
                seen += (char := agent.stdout.read(1))
                assert char, seen
            print(line, file=agent.stdin, flush=True)

        for prompt, line in [("> ", "Go"), ("n] ", "y"), ("Thinking", "Use tabs"), ("n] ", "y")]:
            answer(prompt, line)
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        agent.send_signal(signal.SIGINT)
        answer("> ", "Hello?")
        assert "Still here." in agent.communicate()[0]
    messages = model.requests[-1]["messages"]
    assert (agent.returncode, statuses(messages)) == (0, "tool_error ok ok ok outcome_unknown")
    assert contents(messages)[3] == "x = 2\n[exit 0]"
    assert [m["content"] for m in messages if m["role"] == "user"] == ["Go", "Use tabs", "Hello?"]
