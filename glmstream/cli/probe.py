"""`glmstream probe`: what a route really does with tools, since HTTP 200 proves little."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace

from rich.live import Live

from glmstream.cli.checks import BASICS, CHECKS, FIELDS, Check, Finding, Sample
from glmstream.cli.options import api_key
from glmstream.cli.screen import Row, Screen, print_json
from glmstream.client import Client, resolve
from glmstream.core import GLMStreamError, ToolCallDelta, Turn, raise_if_failed

_ALWAYS_FATAL = {"authentication", "quota"}
# The first request is the plainest. If it ends like this, the URL or the model is wrong.
_FATAL_AT_FIRST = _ALWAYS_FATAL | {"connection", "invalid_request", "provider", "stalled"}


def run(options: Namespace) -> None:
    """Run the checks and report them. Raises unless the route passes all the basic ones."""
    endpoint = resolve(api_key(options), options.base_url, options.provider)
    # A client asks again without a field of its own that is refused, so this one adds none.
    bare = replace(endpoint.provider, tool_stream=False, ask_for_usage=False)
    route = {"model": options.model, "provider": bare.name, "host": endpoint.url.host}
    progress = Screen(stderr=True)
    progress.say(f"Sending up to {len(CHECKS)} requests to {options.model} at {route['host']}.")

    findings: dict[str, Finding] = {}
    try:
        with Client(endpoint.key, str(endpoint.url), bare, max_retries=0) as client:
            for number, check in enumerate(CHECKS, 1):
                with _showing(progress, f"{number}/{len(CHECKS)} {check.title}"):
                    sample = _send(client, check, options)
                _raise_if_fatal(sample.turn, first=number == 1)
                findings[check.name] = check.judge(sample, findings)
    finally:
        if findings and options.json:  # What was paid for is reported, even after an early stop.
            checks = {name: asdict(finding) for name, finding in findings.items()}
            print_json(json.dumps(route | {"checks": checks}, indent=2))
        elif findings:
            _print_table(findings)
    if missed := sum(findings[check.name].verdict != "passed" for check in BASICS):
        raise GLMStreamError(f"{missed} of the {len(BASICS)} basic checks did not pass.")


@contextmanager
def _showing(screen: Screen, status: str) -> Iterator[None]:
    if screen.console.is_interactive:
        with Live(screen.spinner(status), console=screen.console, transient=True):
            yield
    else:
        screen.say(status)
        yield


def _send(client: Client, check: Check, options: Namespace) -> Sample:
    tools, fields = check.request_in(client.provider.dialect)
    stream = client.stream(
        model=options.model,
        messages=check.messages,
        tools=tools,
        max_tokens=options.max_tokens,
        extra_body=fields,  # As keywords, the client would enforce them itself.
    )
    try:
        with stream:
            fragments = Counter(event.id for event in stream if isinstance(event, ToolCallDelta))
    except GLMStreamError as error:
        if not error.turn:
            raise
        return Sample(error.turn, 0)
    return Sample(stream.turn, max(fragments.values(), default=0))


def _raise_if_fatal(turn: Turn, *, first: bool) -> None:
    if turn.error and turn.error.kind in (_FATAL_AT_FIRST if first else _ALWAYS_FATAL):
        raise_if_failed(turn)


def _print_table(findings: Mapping[str, Finding]) -> None:
    screen = Screen(gutter=len("inconclusive "))
    for heading, checks in (("Basics", BASICS), ("Request fields", FIELDS)):
        if done := [(check, findings[check.name]) for check in checks if check.name in findings]:
            screen.say(f"\n{heading}", "bold")
        for check, finding in done:
            screen.show(Row(finding.verdict, check.title, finding.detail))
