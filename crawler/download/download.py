"""One request on its way through the downloader."""

from dataclasses import dataclass, field

from crawler.download.outcomes import RetryState
from crawler.download.sessions import Session
from crawler.web import Request, Response


class Listener:
    """Told when a download starts and stops waiting, for a caller that counts how many are at work."""

    __slots__ = ()

    def stall(self) -> None:
        """It has to wait, for an exit or for robots.txt."""

    def activate(self) -> None:
        """It has an exit, or an answer."""

    def step_aside(self) -> None:
        """Its page waits for a second opinion, which is no reason to hold other requests back."""


@dataclass(slots=True)
class Download:
    """One request on its way, and all that is carried from one attempt to the next."""

    request: Request
    state: RetryState = field(default_factory=RetryState)
    session: Session | None = None
    listener: Listener = field(default_factory=Listener)
    follow_redirects: bool = True
    accept_refusals: bool = False
    """Any answer is final: a refusal comes back with its `verdict`, and counts against no exit."""
    repeatable: bool = True
    """If false, it is not sent again once it may have reached the site."""
    obeys_robots: bool = True
    """If false, robots.txt is not asked, whatever the settings say."""
    taken_on_trust: bool = False
    """Its page is doubtful, and has had no second opinion."""
    response: Response | None = None
    """The site's latest answer, even if it was a refusal."""
    via: str = ""
    """Where the latest answer came from: an exit's label, "direct" or "cache"."""
    reason: str = ""
    """Why the latest attempt got no answer."""

    @property
    def is_plain_get(self) -> bool:
        """Whether it may be sent through another exit without having failed: it only reads, and is in no session."""
        request = self.request
        plain = request.method == "GET" and not (request.dont_filter or request.on_page)
        return plain and self.repeatable and not self.session

    @property
    def may_be_hurried(self) -> bool:
        """Whether it may be cut short, or raced by a second try. A browser is slow by nature."""
        return self.is_plain_get and self.request.render is not True
