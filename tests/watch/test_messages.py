"""What a message says, and how it reaches a service."""

import json
import logging
import sys

import pytest

from crawler import UsageError
from crawler.history import Change
from crawler.settings.schema import NotifySettings
from crawler.watch import notifier
from crawler.watch.messages import about_changes
from crawler.watch.notifier import Recipient
from tests.support.webhook import TOKEN


def change(id, kind="changed", field="price", old=100, new=90, **item):
    values = (field, json.dumps(old), json.dumps(new)) if kind == "changed" else (None, None, None)
    return Change(id, str(id), kind, *values, "", new == 50, json.dumps({"title": f"P{id}", "price": new} | item))


CHANGES = [
    change(1, "gone"),
    change(2, new=110),
    change(3),
    change(4, new=50, url="https://shop.example/4"),
    change(5, "new"),
    change(6, field="stock", new=1),
]


def told(**wanted):
    message = about_changes("shop", CHANGES, NotifySettings(**wanted))
    return message and message.body(lambda text: True).splitlines()


def test_the_steepest_drops_come_first():
    assert told() == [
        "2 cheaper, 2 changed, 1 new, 1 gone.",
        "P4 (4): price 100 → 50 (-50%, all-time low) https://shop.example/4",
        "P3 (3): price 100 → 90 (-10%)",
        "P2 (2): price 100 → 110 (+10%)",
        "P6 (6): stock 100 → 1 (-99%)",
        "new: P5 (5), 90",
        "gone: P1 (1)",
    ]


def test_filters_leave_what_is_wanted_or_nothing():
    assert told(min_drop=0.1)[0] == "2 cheaper, 1 new, 1 gone."
    assert told(min_drop=0.11, changes=("changed",))[0] == "1 cheaper."
    assert told(changes=("back",)) is None


@pytest.mark.parametrize(
    ("old", "new", "share"),
    [
        ("£50.00", "£40.00", "-20%"),
        ("1\u00a0000 ₽", "900,00 ₽", "-10%"),
        ("1.250,00 €", "1.000 €", "-20%"),
        ("US$1,000", "US$900", "-10%"),
        ("2 for $10", "1 for $6", None),
    ],
)
def test_a_drop_is_measured_in_a_price_that_is_kept_as_the_pages_text(old, new, share):
    drop = change(1)._replace(old=f'"{old}"', new=f'"{new}"')
    message = about_changes("shop", [drop], NotifySettings(min_drop=0.1))
    assert f"({share})" in message.lines[0] if share else message is None


async def test_a_long_list_is_cut_to_the_services_limit_with_counts(webhook):
    message = about_changes("shop", [change(n, title="<b>" * 20) for n in range(5000)], NotifySettings())
    assert await Recipient(f"mmost://{webhook.address}/{TOKEN}").send(message) == ""
    [text] = [sent["text"] for sent in webhook.messages]
    assert 3500 < len(text) <= 4000
    assert "5,000 cheaper" in text
    assert text.endswith(f"and {5000 - text.count('price 100'):,} more")


async def test_scraped_text_stays_text(webhook):
    title = "<b>x</b> @all <!channel> [a](b)\nnew: {y}"
    message = about_changes("shop", [change(1, title=title)], NotifySettings())
    for url in (webhook.url, f"{webhook.url}?format=html", f"mmost://{webhook.address}/{TOKEN}"):
        await Recipient(url).send(message)
    plain, html, chat = webhook.messages
    assert plain["message"].splitlines()[1].startswith(title.replace("\n", " "))
    assert "&lt;b&gt;" in html["message"]
    assert not [markup for markup in ("@all", "<!channel", "](") if markup in chat["text"]]


async def test_a_failed_send_is_retried_and_reported_without_the_token(webhook, monkeypatch, caplog, capsys):
    monkeypatch.setattr(notifier, "PAUSES", (0, 0))
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    recipient, message = Recipient(f"{webhook.url}?rto=5"), about_changes("shop", CHANGES, NotifySettings())
    webhook.refusals = 4
    assert await recipient.send(message) == "it answered with status 500"
    assert await recipient.send(message) == ""
    assert len(webhook.messages) == 1
    assert TOKEN not in capsys.readouterr().err


@pytest.mark.parametrize("url", [f"tgram://{TOKEN}", f"nothing://{TOKEN}/1", TOKEN])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(UsageError, match="Cannot notify") as caught:
        Recipient(url)
    assert TOKEN not in str(caught.value)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UsageError, match="notify extra"):
        Recipient("json://127.0.0.1/")
