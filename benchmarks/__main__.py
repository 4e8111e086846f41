"""`python -m benchmarks [PART ...]` prints its figures as Markdown."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version

PARTS = ["clients", "cpu", "streams", "relay", "chats", "window", "endless", "latency", "proxy"]
PACKAGES = ["aiohttp", "httpx", "orjson", "openai", "anthropic", "pydantic-ai-slim", "zai-sdk"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--chart", metavar="FILE", help="where `cpu` draws its chart")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {min(unknown)}")
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores;")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    for part in options.parts or PARTS:
        module = import_module(f"benchmarks.{part}")
        module.main(options.chart) if part == "cpu" else module.main()
