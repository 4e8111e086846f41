"""A call as it travels to another process."""

import importlib
import secrets
import sys
from dataclasses import dataclass, field
from typing import Any

from glmstream.tools.definition import Tool
from glmstream.tools.errors import ToolError, declared
from glmstream.tools.results import drained
from glmstream.tools.signature import Function


class ToolRaised(Exception):
    """Stands for a tool's own exception, which may break a pool by failing to unpickle."""


@dataclass(frozen=True, slots=True)
class RemoteCall:
    """A picklable call, although `@tool` has taken its function's name."""

    handler: Function | tuple[str, str]
    """The function, or the module and name of the `Tool` that has it."""
    keywords: dict[str, Any] = field(repr=False)
    is_write: bool
    errors: tuple[type[Exception], ...]
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    """Also keeps Dask from taking two equal calls for one."""

    def __call__(self) -> Any:
        """Run it, in the worker."""
        if self.is_write and _dask_began_before(self.token):
            raise ConnectionError("The worker that began this write has died")
        handler = self.handler
        if isinstance(handler, tuple):
            handler = getattr(importlib.import_module(handler[0]), handler[1]).handler
        try:
            return drained(handler(**self.keywords))
        except ToolError:
            raise
        except self.errors as error:
            raise declared(error) from None
        except BaseException as error:
            raise ToolRaised(repr(error)) from error


def by_name(handler: Function) -> Function | tuple[str, str]:
    """Where to find `handler` again, if pickle could not; else `handler` itself."""
    module, name = handler.__module__, getattr(handler, "__qualname__", "")
    named = getattr(sys.modules.get(module), name, None)
    return (module, name) if isinstance(named, Tool) and named.handler is handler else handler


def _dask_began_before(token: str) -> bool:
    """Dask reruns a task whose worker dies, so a write first leaves a mark on the scheduler."""
    if not (distributed := sys.modules.get("distributed")):
        return False
    try:
        distributed.get_worker()
    except ValueError:
        return False
    mark = distributed.Event(f"glmstream-{token}")
    began: bool = mark.is_set()
    mark.set()
    return began
