"""A login form, and an account page that redirects strangers to it."""

from urllib.parse import parse_qs

from crawler.sandbox.catalogue import render
from crawler.sandbox.messages import Reply, Visit

_FORM = (
    '<form action="/login" method="post"><input name="user"><input type="password" name="password">'
    "<button>Sign in</button></form>"
)


def serve(visit: Visit, password: str) -> Reply:
    """Serves `/login` and `/account`."""
    if visit.path == "/account":
        if visit.cookies.get("account") != "open":
            return Reply.redirect("/login?next=/account")
        return Reply(render("Your account", '<span class="orders">3</span>', 2000))
    if visit.method != "POST":
        return Reply(render("Sign in", _FORM, 0))
    if parse_qs(visit.body.decode(errors="replace")).get("password") != [password]:
        return Reply.redirect("/login?failed=1")
    return Reply(b"", 302, {"Location": "/account", "Set-Cookie": "account=open; Path=/"})
