import re
from datetime import timedelta
from operator import attrgetter
from pathlib import Path

import pytest

from crawler.base.errors import UsageError
from crawler.settings import Settings, load_settings
from crawler.settings.keys import catalogue


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(overrides=None, environ=None, **sources):
    return load_settings(overrides=overrides, environ=environ or {}, **sources)


def refusal(*args, **sources):
    with pytest.raises(UsageError) as caught:
        load(*args, **sources)
    return str(caught.value)


def test_each_source_beats_the_ones_below_it_and_leaves_the_rest():
    assert load() == Settings()
    spider = {"engine.retries": 1, "engine": {"concurrency": 7}}
    assert load(spider=spider).engine.retries == 1
    Path("crawler.toml").write_text("[engine]\nretries = 2")
    assert load(spider=spider).engine.retries == 2
    environ = {"CRAWLER_ENGINE_RETRIES": "3"}
    assert load({"engine.retries": None}, environ, spider=spider).engine.retries == 3
    engine = load({"engine.retries": "4"}, environ, spider=spider).engine
    assert (engine.retries, engine.concurrency) == (4, 7)


def test_a_named_file_replaces_the_default_one_and_must_exist():
    for rate, name in enumerate(["crawler.toml", "a.toml", "b.toml"]):
        Path(name).write_text(f'"site.rate" = {rate}')
    assert load(environ={"CRAWLER_CONFIG": "a.toml"}).site.rate == 1
    assert load(environ={"CRAWLER_CONFIG": "a.toml"}, config="b.toml").site.rate == 2
    assert "c.toml" in refusal(config="c.toml")


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("engine.timeout", "2 h", 7200),
        ("engine.timeout", "500ms", 0.5),
        ("engine.timeout", "1h 30m", 5400),
        ("engine.timeout", " 0,5 ", 0.5),
        ("engine.timeout", timedelta(minutes=1), 60),
        ("limits.body", "16MB", 16 << 20),
        ("limits.body", "1.5 kib", 1536),
        ("limits.body", 100, 100),
        ("robots.obey", "No", False),
        ("robots.obey", 0, False),
        ("cache.enabled", "ON", True),
        ("log.level", "DEBUG", "debug"),
        ("job.max_depth", "0", 0),
        ("job.max_depth", "none", None),
        ("redis.url", "", None),
        ("redis.namespace", 2026, "2026"),
        ("bans.statuses", "403, 429,", (403, 429)),
        ("bans.statuses", "[403]", (403,)),
        ("bans.statuses", 403, (403,)),
        ("bans.statuses", "", ()),
        ("proxies.sources", Path("my list.txt"), ("my list.txt",)),
        ("proxies.sources", "a.txt,http://h/?c=ru,kz, b.txt", ("a.txt", "http://h/?c=ru,kz", "b.txt")),
    ],
)
def test_values_are_read_as_people_write_them(name, given, value):
    assert attrgetter(name)(load({name: given})) == value


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *(("site.rate", bad) for bad in ("nan", float("inf"), "1e999", -1, True, "fast", "1,000", "5s")),
        *(("engine.timeout", bad) for bad in (0, "5 parsecs", "-1s", "inf", [1], "9" * 308 + "w")),
        *(("engine.concurrency", bad) for bad in (0, 1.5, "")),
        ("limits.body", "16 parrots"),
        ("robots.obey", "maybe"),
        ("proxies.strategy", "random"),
        ("proxies.strategy", "modulo"),
        ("proxies.shard", "0/3"),
        ("proxies.shard_start", True),
        ("proxies.budget", 5),
        ("proxies.price.home", 5),
        ("proxies.pool", "{a}"),
        ("redis.namespace", "a}"),
        ("bans.statuses", "403,42"),
    ],
)
def test_a_bad_value_names_its_setting_and_source(name, given):
    assert f"{name} in the spider's settings" in refusal(spider={name: given})


@pytest.mark.parametrize("shard", ["3/3", "1", "-1/3", "0/0", "a/b"])
def test_a_shard_is_counted_from_zero(shard):
    assert load({"proxies.strategy": "ring", "proxies.shard": "2/3"}).proxies.shard == "2/3"
    assert "0/3, 1/3 and 2/3" in refusal({"proxies.strategy": "ring", "proxies.shard": shard})


def test_sites_and_prices_merge_across_sources():
    Path("crawler.toml").write_text('[sites."WB.ru"]\ninterval = "2s"\n[sites."пример.рф"]\nrate = 1')
    environ = {"CRAWLER_SITES_WB_RU_QUARANTINE": "1m", "CRAWLER_PROXIES__PRICE__MOBILE": "9"}
    settings = load({"sites.wb.ru.rate": "5", "proxies.price.residential": "3.5"}, environ)
    site = settings.sites["wb.ru"]
    assert (site.rate, site.interval, site.quarantine) == (5, 2, 60)
    assert settings.sites["xn--e1afmkfd.xn--p1ai"].rate == 1
    assert settings.proxies.price == {"mobile": 9, "residential": 3.5}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("engine.concurency", "engine.concurrency"),
        ("concurrency", "engine.concurrency"),
        ("proxy.interval", "proxies.interval"),
        ("site.interval", "proxies.interval"),
        ("sites.wb.ru.rat", "sites.wb.ru.rate"),
        ("redis", "redis.url"),
        ("DOWNLOAD_DELAY", "proxies.interval"),
    ],
)
def test_a_mistyped_setting_suggests_the_right_one(typed, meant):
    assert meant in refusal({typed: 1})


@pytest.mark.parametrize("variable", ["CRAWLER_ENGINE_MAX_STALL", "CRAWLER_ENGINE__MAX_STALL"])
def test_variables_have_two_spellings(variable):
    assert load(environ={variable: "1m"}).engine.max_stall == 60
    assert variable in refusal(environ={variable: "soon"})


def test_only_variables_close_to_a_setting_are_refused():
    assert "mean CRAWLER_REDIS_URL?" in refusal(environ={"CRAWLER_REDIS_URI": "redis://host"})
    strangers = ["PORT", "REDIS_PORT", "REDIS_SERVICE_HOST", "REDIS_PORT_6379_TCP_ADDR", "VERSION", "HOME"]
    environ = {f"CRAWLER_{name}": "x" for name in strangers} | {"CRAWLER_SITE_RATE": ""}
    assert load(environ=environ) == Settings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1251"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    Path("crawler.toml").write_bytes('[proxies]\r\npool = "Москва"\r\n'.encode(encoding))
    assert load().proxies.pool == "Москва"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("timeout = 30s", "in quotes"),
        ("```", "fence"),
        ("url = “a”", "typographic"),
        ('url = "C:\\Users"', "single quotes"),
    ],
)
def test_broken_toml_names_the_line_and_the_likely_cause(line, advice):
    Path("crawler.toml").write_text(f"[redis]\n{line}\n")
    message = refusal()
    assert "crawler.toml" in message and "line 2" in message and advice in message


def test_no_error_shows_a_password():
    url = "redis://ann:pw-x@host"
    Path("bad.toml").write_text(f"[redis]\nurl = {url}\n")
    messages = [refusal({"redis.url": [url]}), refusal({"site.rate": url}), refusal({url: 1})]
    assert "pw-x" not in " ".join([*messages, refusal(config="bad.toml")])


def test_proxies_undo_direct_from_a_weaker_source_only():
    direct, listed = {"proxies.direct": True}, {"proxies.sources": "p.txt"}
    assert not load(listed, spider=direct).proxies.direct
    assert not load(listed, {"CRAWLER_PROXIES_DIRECT": "1"}).proxies.direct
    assert not load(environ={"CRAWLER_PROXIES_SOURCES": "p.txt"}, spider=direct).proxies.direct
    assert load(direct | listed).proxies.direct and load(listed | direct).proxies.direct
    assert load(direct, spider=listed).proxies.direct
    Path("crawler.toml").write_text("[proxies]\ndirect = true")
    assert not load(listed).proxies.direct
    assert load({"proxies.sources": []}, spider=listed).proxies.direct


def test_every_number_is_bounded():
    numbers = [
        ".".join(key).replace("*", "mobile")
        for key, kind in catalogue().items()
        if re.search(r"\b(int|float)\b", repr(kind))
    ]
    assert len(numbers) > 30
    for name in numbers:
        assert f"Bad setting {name}" in refusal({name: 10**30})
    for name in ("site.rate", "sites.wb.ru.rate", "cluster.lease_ttl"):
        assert f"Bad setting {name}" in refusal({name: 1e-30})
