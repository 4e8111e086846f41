"""Chunks in, events out. No I/O and no clock."""

from glmstream.assembly.arguments import parse
from glmstream.assembly.assembler import Assembler
from glmstream.assembly.preview import Preview
from glmstream.assembly.router import TakenIds

__all__ = ["Assembler", "Preview", "TakenIds", "parse"]
