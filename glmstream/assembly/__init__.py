"""Chunks in, events out. No I/O and no clock."""

from glmstream.assembly.arguments import parse
from glmstream.assembly.assembler import Assembler

__all__ = ["Assembler", "parse"]
