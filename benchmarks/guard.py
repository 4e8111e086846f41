"""What stock clients make of broken and odd streams, directly and through the proxy.

`python -m benchmarks.guard FOLDER` prints the counts as Markdown. The folder holds `cases.jsonl`,
whose lines have `name`, `body`, `options` and `expect`, and optionally recordings: `captures.jsonl`
with their bodies in `captures/NAME.sse`.
"""

import argparse
import json
import logging
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import openai
from langchain_openai import ChatOpenAI

from benchmarks.harness import MESSAGES, MODEL, table
from glmstream import AsyncClient
from glmstream.testing import FakeGLM, Recording, serve
from glmstream.web import proxy_app

VERDICTS = RIGHT, LOST, WRONG_CALL, FALSE_SUCCESS, WRONG_TEXT = (
    "right",
    "good turn lost, visibly",
    "wrong or missing call",
    "failure taken for success",
    "wrong text",
)
SILENT = (WRONG_CALL, FALSE_SUCCESS, WRONG_TEXT)


@dataclass
class Got:
    """What a client handed to its user."""

    finish_reason: str | None
    text: str
    calls: list
    """Those that an application would run: a name, and arguments that are an object."""
    flagged: bool = False
    """Whether there was also a call that plainly could not be run."""


def load(folder, name):
    cases = [json.loads(line) for line in (folder / f"{name}.jsonl").read_bytes().splitlines()]
    for case in cases:
        recording = folder / name / f"{case['name']}.sse"
        case["body"] = case["body"].encode() if "body" in case else recording.read_bytes()
    return cases


def _from_openai(completion):
    choice, calls, flagged = completion.choices[0], [], False
    for call in choice.message.tool_calls or ():
        try:
            arguments = json.loads(call.function.arguments)
        except (TypeError, ValueError):
            arguments = None
        if call.function.name and isinstance(arguments, dict):
            calls.append([call.function.name, arguments])
        else:
            flagged = True
    text = choice.message.content or choice.message.refusal or ""
    return Got(choice.finish_reason, text, calls, flagged)


@contextmanager
def openai_helper(url):
    def ask(options):
        with client.chat.completions.stream(model=MODEL, messages=MESSAGES, **options) as stream:
            return _from_openai(stream.get_final_completion())

    with openai.OpenAI(api_key="key", base_url=url, max_retries=0) as client:
        yield ask


@contextmanager
def langchain(url):
    def ask(options):
        first, *rest = model.stream(MESSAGES, extra_body=options)
        message = first + rest
        calls = [[call["name"], call["args"]] for call in message.tool_calls if call["name"]]
        flagged = bool(message.invalid_tool_calls) or len(calls) < len(message.tool_calls)
        return Got(message.response_metadata.get("finish_reason"), message.text, calls, flagged)

    model = ChatOpenAI(model=MODEL, api_key="key", base_url=url, max_retries=0)
    yield ask


CLIENTS = {"openai's stream helper": openai_helper, "LangChain": langchain}


def judge(got, expect):
    """A client has the benefit of the doubt: any sign of trouble counts as seen by its user."""
    is_good = expect["outcome"] in ("answer", "tool_calls") and not expect["failed"]
    if got is None or got.flagged or _is_cut(got.finish_reason):
        return LOST if is_good else RIGHT
    # As JSON text, so that 1, 1.0 and true differ.
    calls = [json.dumps(call, sort_keys=True) for call in got.calls]
    sent = [json.dumps([c["name"], c["arguments"]], sort_keys=True) for c in expect["calls"]]
    if not set(calls) <= set(sent) or (is_good and calls != sent):
        return WRONG_CALL
    if not is_good:
        return FALSE_SUCCESS
    return RIGHT if got.text.strip() == expect["content"].strip() else WRONG_TEXT


def _is_cut(finish_reason):
    # LangChain joins the reasons of a stream that gives several.
    return bool((finish_reason or "").replace("tool_calls", "").replace("stop", "").strip())


def measure(cases, client, *, proxied):
    """Each case's verdict. The upstream gives the same stream however often it is asked."""
    verdicts = {}
    with serve(FakeGLM(respond=lambda _: Recording(case["body"]))) as upstream:
        route = AsyncClient("key", upstream, "zai", retry_delay=0)
        with (
            serve(proxy_app(route, identify=lambda _: "benchmark")) as proxy,
            client(f"{proxy}/v1" if proxied else upstream) as ask,
        ):
            for case in cases:
                try:
                    got = ask(case.get("options", {}))
                except Exception:  # Whatever is raised, the user knows.
                    got = None
                verdicts[case["name"]] = judge(got, case["expect"])
    return verdicts


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guard")
    parser.add_argument("folder", type=Path, help="holds cases.jsonl, and perhaps captures.jsonl")
    parser.add_argument("--names", action="store_true", help="list the streams that went wrong")
    options = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    if not (options.folder / "cases.jsonl").exists():
        parser.error(f"there is no cases.jsonl in {options.folder}")
    for name, title in (("cases", "small streams"), ("captures", "real recordings")):
        if not (options.folder / f"{name}.jsonl").exists():
            continue
        cases = load(options.folder, name)
        results = {
            (label, "proxy" if proxied else "direct"): measure(cases, client, proxied=proxied)
            for label, client in CLIENTS.items()
            for proxied in (False, True)
        }
        counts = {key: Counter(verdicts.values()) for key, verdicts in results.items()}
        rows = [[*key, *(count[verdict] for verdict in VERDICTS)] for key, count in counts.items()]
        table(f"{len(cases)} {title}", ["Client", "Route", *VERDICTS], rows)
        for key, verdicts in results.items() if options.names else ():
            for case, verdict in verdicts.items():
                if verdict != RIGHT:
                    print(f"- {', '.join(key)}: {case}: {verdict}")


if __name__ == "__main__":
    main()
