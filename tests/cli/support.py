"""Ways to run the command, and streams to feed it."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

from glmstream.cli import main

HOSTILE = "[red]x[/oops] :smile: \x1b]0;title\x07\x9b2J\rspoof\u202e"
HOSTILE_SHOWN = r"[red]x[/oops] :smile: \u001b]0;title\u0007\u009b2J\u000dspoof\u202e"


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        """Each labelled line as (label, text)."""
        lines = (line for line in self.out.splitlines() if line[:1].islower())
        return [tuple(line.split(None, 1)) for line in lines]

    @property
    def complaint(self):
        """The one message of a failed command."""
        (message,) = (line for line in self.err.splitlines() if line.startswith("glmstream: "))
        assert self.status == 1
        assert self.err.endswith(f"{message}\n") and "Traceback" not in self.err
        return message


def run(capfd, *argv):
    try:
        status = main([str(argument) for argument in argv])
    except SystemExit as stop:
        status = stop.code
    return Ran(status, *capfd.readouterr())


@contextmanager
def process(*argv, **environment):
    command = [sys.executable, "-m", "glmstream", *map(str, argv)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def served(*argv):
    """A command that serves, and its URL."""
    # Run in a shell's background, pytest ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with process(*argv) as child:
            greeting = child.stdout.readline().decode()
            url = re.search(r"http://127\.0\.0\.1:\S+", greeting)
            assert url, child.stderr.read().decode()
            yield child, url[0]
    finally:
        signal.signal(signal.SIGINT, before)


def interrupt(child):
    """Press Ctrl-C. Gives the exit status and standard error."""
    child.send_signal(signal.SIGINT)
    said = child.communicate()[1].decode()
    return child.returncode, said


def sse(*deltas, finish="stop"):
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices += [{"index": 0, "finish_reason": finish}] if finish else []
    payloads = [json.dumps({"choices": [choice]}) for choice in choices]
    payloads += ["[DONE]"] if finish else []
    return "".join(f"data: {payload}\n\n" for payload in payloads).encode()


def fragment(index, arguments, name=None):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": name and f"c{index}", "function": function}]}
