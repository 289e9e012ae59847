"""Ready answers for a `Fault`: refusals, broken replies, a vendor's errors and pages out of the ordinary."""

import math
import random
import secrets
import time
from collections.abc import Mapping
from html import escape

from crawler.sandbox.catalogue import render
from crawler.sandbox.messages import Reply, Visit


def notice(title: str, text: str = "") -> str:
    """A bare page with a heading."""
    return f"<!doctype html><html><head><title>{title}</title></head><body><h1>{title}</h1>{text}</body></html>"


DENIED_PAGE = notice("Access denied", "<p>You do not have permission to view this page.</p>")
CAPTCHA_PAGE = notice(
    "Are you a robot?",
    "<p>We have detected unusual traffic from your network. Solve the captcha to continue.</p>"
    '<form action="/captcha" method="post"><img src="/captcha.png" alt="captcha">'
    '<input name="captcha"><button>I am not a robot</button></form>',
)

DENIED = Reply(DENIED_PAGE, 403, verdict="denied")
CAPTCHA = Reply(CAPTCHA_PAGE, verdict="captcha")
SERVER_ERROR = Reply(notice("Internal Server Error"), 500, verdict="server error")
TO_LOGIN = Reply(b"", 302, {"Location": "/login"}, verdict="to login")
RESET = Reply(reset=True, verdict="reset")
SILENCE = Reply(delay=math.inf)
CUT = Reply(render("Product", "", 4000)[:2000], headers={"Content-Length": "4000"}, close=True, verdict="cut")

VENDOR_HEADERS: tuple[Mapping[str, str], ...] = (
    {"Proxy-Status": "vendor; error=http_request_denied"},
    {"Proxy-Status": "vendor; error=destination_unavailable; received-status=403"},
    {"x-brd-err-code": "policy_20050", "x-brd-error": "The request was not permitted"},
    {"X-Error-Description": "Traffic limit reached"},
    {"Zyte-Error-Type": "/limits/over-user-limit"},
)
"""How proxy vendors mark the answers that they make themselves. Some CDNs send the same."""


def vendor_error(status: int, headers: Mapping[str, str] | None = None, verdict: str = "vendor") -> Reply:
    """What a vendor says in the site's place. Over HTTPS, it is what comes out of a tunnel that it intercepts."""
    return Reply(
        "The request could not be completed.\n", status, headers or {}, content_type="text/plain", verdict=verdict
    )


def script_shell(visit: Visit) -> Reply:
    """A block page with status 200 that has only a script."""
    page = (
        '<!doctype html><html><head><meta charset="utf-8"><title>Sandbox shop</title>'
        '<link rel="stylesheet" href="/assets/gate.css"></head><body><div id="root"></div>'
        f'<script src="/assets/gate.js?v={secrets.token_hex(8)}" defer></script></body></html>'
    )
    return Reply(page, verdict="unknown block")


def login_wall(visit: Visit) -> Reply:
    """A block page with status 200 that asks the visitor to sign in."""
    form = (
        '<form class="signin" action="/login" method="post">'
        f'<input type="hidden" name="to" value="{escape(visit.target)}">'
        '<label>Email <input type="email" name="user"></label><label>Password <input type="password" name="password">'
        '</label><button class="primary">Next</button></form>'
    )
    return Reply(notice("Welcome back", form), verdict="unknown block")


def foreign_notice(visit: Visit) -> Reply:
    """A block page with status 200 in Finnish, which echoes the visit."""
    text = (
        f'<div class="ilmoitus"><p>Emme voi näyttää sivua {escape(visit.target)} osoitteeseen {visit.ip}.</p>'
        f"<small>{time.strftime('%H:%M:%S')} <code>{secrets.token_hex(8)}</code></small></div>"
    )
    return Reply(notice("Hetkinen", text), verdict="unknown block")


def dressed_notice(visit: Visit) -> Reply:
    """A block page with status 200 between the shop's own header and footer."""
    text = '<section class="pause"><p>We are tidying the shelves.</p><button class="again">Once more</button></section>'
    return Reply(render("Back soon", text, 0), verdict="unknown block")


UNKNOWN_BLOCKS = (script_shell, login_wall, foreign_notice, dressed_notice)
"""Block pages that no built-in signature knows."""

_TAGS = ("section", "article", "aside", "blockquote", "figure", "details", "address", "pre", "div", "p")
_WORDS = ("oak", "linen", "copper", "meadow", "harbour", "lantern", "walnut", "ember", "willow", "slate", "fern")


def odd_page(visit: Visit) -> Reply:
    """An ordinary page with a layout of its own, which is always the same for one path."""
    dice = random.Random(visit.path)

    def part() -> str:
        tag, name = dice.choice(_TAGS), "-".join(dice.sample(_WORDS, 2))
        return f'<{tag} class="{name}">{" ".join(dice.choices(_WORDS, k=dice.randint(3, 40)))}.</{tag}>'

    parts = "".join(part() for _ in range(dice.choice((2, 5, 12, 40, 150))))
    return Reply(notice(f"About {' and '.join(dice.sample(_WORDS, 3))}", parts))
