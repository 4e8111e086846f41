"""The `glmstream` command. Each subcommand is a module with a `run(options)`."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from glmstream.cli.options import parse
from glmstream.core import GLMStreamError, excerpt

__all__ = ["main"]

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # What a shell reports for SIGINT and SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    try:
        options = parse(argv)
        import_module(f"glmstream.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python would otherwise complain when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except GLMStreamError as error:
        return _fail(str(error).replace("give the client api_key=", "use --api-key-env"))
    return 0


def _fail(message: str) -> int:
    print(f"glmstream: {excerpt(message, 2000)}", file=sys.stderr)
    return 1
