"""Tools that other processes import."""

import os
import secrets

from glmstream import ToolContext, ToolError, tool


class Unpicklable(Exception):
    def __init__(self, *, detail):
        super().__init__(detail)


@tool(read_only=True)
def where(context: ToolContext):
    context.progress("unheard")
    return [os.getpid(), context.call_id, context.deps]


@tool(read_only=True)
def draw():
    return secrets.token_hex()


@tool(errors=(LookupError,))
def fail(how: str):
    if how == "early":
        raise KeyError("A17")
    if how == "politely":
        raise ToolError("Sold out.", code="sold_out")
    raise Unpicklable(detail="hunter2")


@tool(errors=(Exception,))
def pay_then_die(ledger: str):
    with open(ledger, "a") as file:
        file.write("paid\n")
    os._exit(1)
