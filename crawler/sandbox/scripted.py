"""Turns a shop's pages into empty shells, which a script fills from the shop's own JSON."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from crawler.sandbox.messages import Reply, Visit

_ROUTE = re.compile(r"/(page|product)/[1-9][0-9]*")
_SHELL = (
    '<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Sandbox shop</title></head>'
    '<body><header class="masthead"><img src="/logo.svg?for={path}" alt="">Sandbox shop</header><main id="app"></main>'
    '<script src="/app.js?for={path}"></script></body></html>'
)
_LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"><circle cx="4" cy="4" r="4"/></svg>'
_SCRIPT = """
const app = document.querySelector("#app");
const load = async (path) => (await fetch(path)).json();
const link = (kind, url, text) => `<a class="${kind}" href="${url.replace("/api", "")}">${text}</a>`;
const rows = (items) => items.map((item) => `<li style="height: 90px">${link("item", item.url, item.title)}</li>`);

const pages = {
    async page(number = 1) {
        const { items, next } = await load(`/api/page/${number}`);
        const more = next ? link("next", next, "Next") : "";
        app.innerHTML = `<h1>Catalogue, page ${number}</h1><ul>${rows(items).join("")}</ul>${more}`;
    },
    async product(number) {
        const { id, title, price, related, reviews } = await load(`/api/product/${number}`);
        app.innerHTML = `<h1>${title}</h1><span class="id">${id}</span> <span class="price">${price}</span>
            <nav>${related.map((url) => link("related", url, "See also")).join("")}</nav>
            ${reviews.map((review) => `<article class="review"><p>${review.text}</p></article>`).join("")}`;
    },
    async scroll() {
        app.innerHTML = '<h1>Catalogue</h1><ul></ul><p id="more">Loading</p>';
        let next = "/api/page/1";
        const more = document.querySelector("#more");
        const watcher = new IntersectionObserver(async ([entry]) => {
            if (!entry.isIntersecting) return;
            watcher.disconnect();
            const listing = await load(next);
            app.querySelector("ul").insertAdjacentHTML("beforeend", rows(listing.items).join(""));
            (next = listing.next) ? watcher.observe(more) : more.remove();
        });
        watcher.observe(more);
    },
    login() {
        app.innerHTML = '<h1>Your account</h1><input name="user"><button>Continue</button>';
        app.querySelector("button").onclick = () => {
            document.cookie = `user=${encodeURIComponent(app.querySelector("input").value)}; path=/`;
            app.innerHTML = '<h1 class="welcome">Welcome back</h1>';
        };
    },
};
const [, kind, number] = location.pathname.split("/");
pages[kind || "page"](number);
"""


@dataclass
class Scripts:
    """A shop's handler: `Shop(handler=Scripts())`. The finished pages have the classes of the shop's plain ones.

    It also serves `/scroll`, the whole catalogue as an endless list, and `/login`, whose script sets the cookie `user`.
    A page's script and picture name it in their query, as `?for=PATH`, so that the record shows whose they were.
    """

    built: Collection[str] = ("page", "product")
    """The kinds of page that need a browser."""

    def __call__(self, visit: Visit) -> Reply | None:
        route = _ROUTE.fullmatch("/page/1" if visit.path == "/" else visit.path)
        if (route and route[1] in self.built) or visit.path in ("/scroll", "/login"):
            return Reply(_SHELL.format(path=visit.path))
        if visit.path == "/app.js":
            return Reply(_SCRIPT, content_type="text/javascript")
        return Reply(_LOGO, content_type="image/svg+xml") if visit.path == "/logo.svg" else None
