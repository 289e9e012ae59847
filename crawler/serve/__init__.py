"""An HTTP proxy in front of the pool, for any client. Start reading at `server.py`."""

from crawler.serve.server import Listening, serve

__all__ = ["Listening", "serve"]
