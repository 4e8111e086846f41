"""The command line's grammar."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from importlib.metadata import version

from glmstream.core import ConfigurationError, encodable

DEFAULT_MODEL = "glm-5.3"


def parse(argv: Sequence[str] | None) -> Namespace:
    """The options in `argv`. Prints help or a usage error and exits, as argparse does."""
    parser = ArgumentParser(
        prog="glmstream",
        description="Watch, inspect and test streamed GLM tool calls.",
        epilog="Start with `glmstream demo`, which needs no key.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('glmstream')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, about: str) -> ArgumentParser:
        return commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")

    demo = command("demo", "watch the tool loop run, on a scripted model or a real one")
    demo.add_argument(
        "--live", nargs="?", const="", type=encodable, metavar="PROMPT", help="ask a real model"
    )
    demo.add_argument("--web", action="store_true", help="serve a chat page; prompts go there")
    demo.add_argument("--port", type=_port, default=8000, help="for --web (default: 8000)")
    _add_route(demo, "the route, for --live")

    serve = command("serve", "chat with your own agent in a browser")
    serve.add_argument("target", metavar="MODULE:NAME", help="such as app:agent, for app.py")
    serve.add_argument("--port", type=_port, default=8000, help="default: 8000")

    inspect = command("inspect", "show a captured stream as a timeline")
    inspect.add_argument("file", metavar="FILE", help="a response's body, or - for standard input")
    inspect.add_argument("--json", action="store_true", help="print each event as a line of JSON")
    inspect.add_argument(
        "--max-tokens", type=_count, metavar="N", help="the request's limit, to spot a cut call"
    )

    probe = command("probe", "test what a route really does with tools")
    probe.add_argument("--json", action="store_true", help="print the findings as JSON")
    probe.add_argument(
        "--max-tokens", type=_count, metavar="N", default=4096, help="per request (default: 4096)"
    )
    _add_route(probe, "the route")

    proxy = command("proxy", "give any OpenAI client whole calls and honest endings")
    proxy.add_argument("--host", default="127.0.0.1", help="any other needs --proxy-key-env")
    proxy.add_argument("--port", type=_port, default=8400, help="default: %(default)s")
    proxy.add_argument(
        "--proxy-key-env", metavar="VAR", help="the variable with the key that callers must give"
    )
    _add_route(proxy, "the route")

    options = parser.parse_args(argv)
    if not options.command:
        parser.print_help()
        parser.exit()
    if options.command == "demo" and (mistake := _demo_mistake(options)):
        demo.error(mistake)
    return options


def api_key(options: Namespace) -> str | None:
    """The key that `--api-key-env` points to. None leaves the choice to the client."""
    if options.api_key_env is None:
        return None
    if not (key := os.environ.get(options.api_key_env)):
        # The value is not quoted: someone may have given the key itself.
        raise ConfigurationError("--api-key-env must name an environment variable that is set.")
    return key


def _add_route(parser: ArgumentParser, title: str) -> None:
    route = parser.add_argument_group(title)
    route.add_argument(
        "--model", type=encodable, default=DEFAULT_MODEL, help="default: %(default)s"
    )
    route.add_argument("--base-url", metavar="URL", help="default: $ZAI_BASE_URL, or Z.ai")
    route.add_argument("--provider", metavar="NAME", help="such as vllm (default: from the URL)")
    route.add_argument(
        "--api-key-env",
        metavar="VAR",
        help="the variable that holds the key (default: the provider's own, such as ZAI_API_KEY)",
    )


def _demo_mistake(options: Namespace) -> str | None:
    if options.live is None:
        routed = options.base_url or options.provider or options.api_key_env
        if routed or options.model != DEFAULT_MODEL:
            return "the model is scripted unless you add --live"
    elif not (options.live.strip() or options.web):
        return "--live needs a PROMPT, or --web"
    return None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("expected a whole number above 0")
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError("expected a port from 0 to 65535")
    return int(text)
