"""How a call fails."""

import logging

logger = logging.getLogger("glmstream.tools")


class ToolError(Exception):
    """Raise this to tell the model what went wrong. From a write, it means that nothing changed."""

    def __init__(
        self,
        message: str,
        *,
        code: str = "tool_error",
        retryable: bool = False,
        retry_after_ms: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = str(code or "tool_error")  # As an HTTP status, it could not be read back.
        self.retryable = bool(retryable)
        self.retry_after_ms = retry_after_ms


def invalid_arguments(*problems: str) -> ToolError:
    """The failure of a call that the model can put right."""
    return ToolError("; ".join(problems), code="invalid_arguments", retryable=True)


def not_run(why: str) -> ToolError:
    """The failure of a call that never started."""
    return ToolError(f"Not run: {why}.", code="not_run")


def unknown_outcome() -> ToolError:
    """The failure of a write that was started and never reported back."""
    return ToolError(
        "The tool was started but did not report back, so it may or may not have taken effect. "
        "Do not call it again before checking.",
        code="outcome_unknown",
    )


def declared(error: BaseException) -> ToolError:
    """The failure for an exception that a tool lists in `errors`."""
    kind = type(error).__name__
    return ToolError(f"{kind}: {error}" if str(error) else kind)


def crashed(name: str, *, read_only: bool) -> ToolError:
    """The failure for the exception being handled. Its text may hold secrets, so is only logged."""
    logger.exception("Tool %s raised", name)
    return ToolError("The tool failed.", code="tool_failed") if read_only else unknown_outcome()
