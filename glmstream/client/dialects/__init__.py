"""The writing half of each wire format. The reading halves are in `assembly`."""

from glmstream.client.dialects.anthropic import ANTHROPIC, tool_choice_for_anthropic
from glmstream.client.dialects.completions import COMPLETIONS
from glmstream.client.dialects.shared import Body, refuse, without_foreign_pause

DIALECTS = {"completions": COMPLETIONS, "anthropic": ANTHROPIC}

__all__ = ["DIALECTS", "Body", "refuse", "tool_choice_for_anthropic", "without_foreign_pause"]
