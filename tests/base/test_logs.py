import io
import json
import sys

import pytest
import structlog

from crawler.base import logs
from crawler.base.logs import StatusLine, configure_logs, get_logger, hide_secret, redact_url, scrub
from crawler.settings.schema import LogSettings
from crawler.spider import Spider, build_spider, encode_request, scrapy_hints
from crawler.web import Request


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(logs, "_secrets", set())
    monkeypatch.setattr(logs, "_secret_lengths", {})


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        return [line.rpartition("\r\x1b[K")[2] for line in self.getvalue().split("\n")]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:pw@host:6379/0", "redis://***@host:6379/0"),
        ("redis://ann:12/p@ss#x@host", "redis://***@host"),
        ("http://ann:p/w?x@host/list", "http://***@host/list"),
        ("https://token@host/", "https://***@host/"),
        ("ann:pw@host:80", "***@host:80"),
        ("https://host/list?api_key=abc&n=5", "https://host/list?api_key=***&n=5"),
        ("https://host:8443/@ann", "https://host:8443/@ann"),
    ],
)
def test_a_url_is_shown_without_credentials(url, shown):
    assert redact_url(url) == shown


@pytest.mark.parametrize("password", ["pw", "a@b", "x#y", "p:q", "a/b", "50%zz"])
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_credentials_are_scrubbed_from_any_text(scheme, password):
    assert scrub(f"via '{scheme}ann:{password}@gw:80' today") == f"via '{scheme}***@gw:80' today"


def test_ordinary_text_is_left_alone():
    hide_secret("ann")
    text = "ann@example.com at 12:30 read https://host:8443/@ann and http://[::1]:80/@x, mailto:a@b.c"
    assert scrub(text) == text


def test_thousands_of_secrets_are_masked_even_when_they_overlap():
    for number in range(5000):
        hide_secret(f"secret{number}")
    hide_secret("4999 more")
    assert scrub("a secret12, secret4999 more b secret4999%20more") == "a ***, *** b ***"


@pytest.mark.parametrize("format", ["text", "json"])
def test_no_part_of_a_line_shows_a_secret(format, capsys):
    configure_logs(LogSettings(format=format))
    secret = 'hun"ter\\2'
    hide_secret(secret)
    try:
        raise OSError(f"refused {secret}")
    except OSError as error:
        get_logger(bound=secret).exception("failed %s", secret, error=error, nested={"a": [secret]})
    text = capsys.readouterr().err
    assert "OSError: refused ***" in text
    assert "hun" not in text


def test_configuration_reaches_loggers_made_earlier(capsys):
    log = get_logger().bind(job="a")
    configure_logs(LogSettings(level="warning", format="json"))
    log.info("quiet")
    log.warning("Цена", count=2)
    out, err = capsys.readouterr()
    assert json.loads(err).items() >= {"event": "Цена", "level": "warning", "job": "a", "count": 2}.items()
    assert out == ""
    assert not structlog.is_configured()


def test_the_default_is_info_on_stderr(capsys):
    get_logger().debug("quiet")
    get_logger().info("title \x1b[2J")
    out, err = capsys.readouterr()
    assert out == ""
    assert "title" in err and "quiet" not in err and "\x1b" not in err


def test_a_program_that_configured_structlog_gets_scrubbed_events():
    with structlog.testing.capture_logs() as events:
        get_logger().info("sent", url="http://ann:pw@gw")
    assert events == [{"event": "sent", "url": "http://***@gw", "log_level": "info"}]


def test_the_status_line_stays_below_the_logs(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    status = StatusLine()
    status.show("1 page")
    status.show("2 pages" + "." * 200)
    get_logger().info("banned")
    logged, last = terminal.screen()
    assert "banned" in logged and "page" not in logged
    assert last.startswith("2 pages") and len(last) < 80
    status.clear()
    assert terminal.screen()[-1] == ""


def test_the_status_line_stays_out_of_files(capsys):
    StatusLine().show("1 page")
    get_logger().info("banned")
    assert "page" not in capsys.readouterr().err


def json_lines(capsys):
    out, err = capsys.readouterr()
    assert out == ""
    return [json.loads(line) for line in err.splitlines()]


def test_a_spider_logs_as_the_crawl_does_in_every_style(capsys):
    configure_logs(LogSettings(format="json"))
    spider = Spider()
    spider.log("below the level")
    spider.log("100% done", level=30)
    spider.logger.warning("got %s", 7)
    spider.logger.info("got %(n)s", {"n": 8})
    spider.log.error("via http://ann:secret@gw.test:80", id=7)
    lines = json_lines(capsys)
    assert [line["event"] for line in lines] == ["100% done", "got 7", "got 8", "via http://***@gw.test:80"]
    assert (lines[0]["level"], lines[3]["id"], lines[3]["spider"]) == ("warning", 7, "spider")


def test_what_only_scrapy_acts_on_is_warned_of(capsys):
    class Ported(Spider):
        download_delay = 2

    configure_logs(LogSettings(format="json"))
    scrapy_hints._warn_once.cache_clear()
    spider = build_spider(Ported, {})
    for meta in ({"page": 1}, {"proxy": "gw.test:80"}, {"proxy": "gw.test:81"}):
        encode_request(Request("https://shop.test/", meta=meta), spider)
    assert [line["event"].split()[0] for line in json_lines(capsys)] == ["download_delay", "meta['proxy']"]
