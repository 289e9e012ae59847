"""A request in, a judged response or a failure out. It knows no spider, job or queue.

Start reading at `downloader.py`. What happens after a failure is decided in `policy/`.
"""

from crawler.download.download import Download, Listener
from crawler.download.downloader import Downloader
from crawler.download.hooks import Hooks
from crawler.download.outcomes import MISSING, Again, Done, Fail, Outcome, Postponed, RetryState, SessionLost, Skipped
from crawler.download.sender import Sender
from crawler.download.sessions import Session

__all__ = [
    "MISSING",
    "Again",
    "Done",
    "Download",
    "Downloader",
    "Fail",
    "Hooks",
    "Listener",
    "Outcome",
    "Postponed",
    "RetryState",
    "Sender",
    "Session",
    "SessionLost",
    "Skipped",
]
