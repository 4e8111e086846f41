"""A chat page for `chat_app`. Its script is in `static/`, and starts at `main.js`."""

from glmstream.web.page.app import chat_page

__all__ = ["chat_page"]
