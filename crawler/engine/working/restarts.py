"""Restarting a lost session so that no request is dropped, and no POST is sent twice.

1. The spider's `session_lost` yields the restart's first requests. They get new ids, since the job has seen their
   URLs, and a higher priority than what the session still has queued.
2. The request that failed with the session is *owed*. A spare copy of it waits behind the restart.
3. If the restart comes to that request by itself, the spare copy is dropped. So is the older copy of any POST
   that the restart has sent.

For example, a session logs in and is lost at product 3. A restart that only logs in again gets product 3 from the
spare copy. One that also lists the products again gets it from its own list.
"""

from crawler.download.sessions import SessionState
from crawler.web import Request, fingerprint
from crawler.web.fingerprints import digest

MOST_RESTARTS = 5
RESTART_PRIORITY = 1000
_MOST_POSTED = 200


def restart_id(id: bytes, restarts: int) -> bytes:
    """A request's id within the session's nth restart."""
    return digest(b"restart %d %s" % (restarts, id))


def _spare_id(page: bytes) -> bytes:
    return digest(b"understudy " + page)  # The prefix is part of the stored format.


def owe(state: SessionState, request: Request) -> bytes:
    """Note that a request failed with its session, and return the id for its spare copy."""
    page = fingerprint(request)
    if page not in state.owed:
        state.owed.append(page)
    return _spare_id(page)


def is_redundant(state: SessionState, id: bytes, request: Request) -> bool:
    """Whether a claimed request is an older copy of one that the restart has sent. Notes it as sent if not."""
    page = fingerprint(request)
    if id == _spare_id(page):
        return page not in state.owed
    if page in state.owed:
        state.owed.remove(page)
    if request.method == "GET" or request.dont_filter:
        return False
    if id != restart_id(page, state.restarts):
        return page in state.posted
    state.posted = [*state.posted[-_MOST_POSTED:], page]
    return False
