"""`python -m benchmarks [PART ...]` prints its figures as Markdown."""

import argparse
import io
import os
import platform
import re
from contextlib import redirect_stdout
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

PARTS = [
    "clients",
    "cpu",
    "streams",
    "relay",
    "chats",
    "storage",
    "window",
    "proxy",
    "endless",
    "latency",
]
PACKAGES = ["aiohttp", "httpx", "orjson", "openai", "anthropic", "pydantic-ai-slim", "zai-sdk"]
DOCS = Path(__file__).parent.parent / "docs"


def machine():
    import psutil

    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return (
        f"Python {platform.python_version()} on {os.cpu_count()} cores of "
        f"{named[1] if named else platform.machine()}, with a load average of "
        f"{psutil.getloadavg()[0]:.1f} at the start.\n"
        f"{', '.join(f'{package} {version(package)}' for package in PACKAGES)}."
    )


def publish(name, text):
    """Put `text` between the page's comments `<!-- name -->` and `<!-- end -->`."""
    page = DOCS / "performance.md"
    before, opening, rest = page.read_text("utf-8").partition(f"<!-- {name} -->")
    _, closing, after = rest.partition("<!-- end -->")
    assert closing, f"The page has no place for {name}."
    page.write_text(f"{before}{opening}\n\n{text.strip()}\n\n{closing}{after}", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--publish", action="store_true", help="also update docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {min(unknown)}")
    print(about := machine())
    if options.publish:
        publish("machine", about)
    for part in options.parts or PARTS:
        main = import_module(f"benchmarks.{part}").main
        with redirect_stdout(io.StringIO()) as output:
            main(DOCS / "cpu.png") if part == "cpu" and options.publish else main()
        print(figures := output.getvalue(), flush=True)
        if options.publish and "\n|" in figures:  # A part that was skipped keeps its table.
            publish(part, figures)
