"""Runs, which belong to no connection: starting, following and stopping them from any worker."""

from glmstream.web.hosting.following import Tab
from glmstream.web.hosting.host import Host, Started
from glmstream.web.hosting.hosted import logger
from glmstream.web.hosting.settings import Settings

__all__ = ["Host", "Settings", "Started", "Tab", "logger"]
