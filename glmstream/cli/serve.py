"""`glmstream serve`: the developer's own agent behind the chat page."""

import os
import re
import sys
from argparse import Namespace
from functools import reduce
from importlib import import_module
from typing import Any

from glmstream.cli.listen import require_web
from glmstream.core import ConfigurationError

_TARGET = re.compile(r"(?P<module>\w[\w./-]*?)(?:\.py)?:(?P<name>\w+(?:\.\w+)*)")


def run(options: Namespace) -> None:
    """Serve the agent that `options.target` names."""
    require_web()
    if not (target := _TARGET.fullmatch(options.target.removeprefix("./"))):
        raise ConfigurationError("Name the agent as MODULE:NAME, such as app:agent for app.py.")
    module, name = target["module"].replace("/", "."), target["name"]
    agent = _load(module, name)
    import_module("glmstream.cli.workbench").serve(agent, f"{module}.{name}", options.port)


def _load(module_name: str, name: str) -> Any:
    sys.path.insert(0, os.getcwd())
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # One of the module's own imports: its traceback says where.
        raise ConfigurationError(f"There is no module {module_name} in {os.getcwd()}.") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ConfigurationError(f"The module {module_name} has no {name}.") from None
