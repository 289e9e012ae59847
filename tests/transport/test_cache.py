"""The development cache gives back what it was given, while that is fresh and whole."""

import os

import pytest

from crawler.settings.schema import CacheSettings, EngineSettings, Settings
from crawler.transport import HttpCache
from crawler.web import Request, Response

REQUEST = Request("https://shop.test/a")
HEADERS = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=\udcf6")]


def cache_in(folder, ttl=0.0):
    return HttpCache(Settings(engine=EngineSettings(state_dir=str(folder)), cache=CacheSettings(ttl=ttl)))


@pytest.fixture
def entry(tmp_path):
    cache_in(tmp_path).put(REQUEST, Response(REQUEST.url, status=404, headers=HEADERS, body=b"\xffpage"))
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    return path


def test_a_response_is_kept_for_its_own_request(tmp_path, entry):
    cache = cache_in(tmp_path)
    found = cache.get(REQUEST)
    assert (found.status, list(found.headers.items()), found.body) == (404, HEADERS, b"\xffpage")
    assert found.request is REQUEST
    assert cache.get(Request(REQUEST.url, method="POST")) is None
    assert cache.get(Request(REQUEST.url, country="de")) is None
    assert entry.stat().st_mode & 0o077 == 0


def test_an_entry_expires_only_with_a_ttl(tmp_path, entry):
    assert cache_in(tmp_path, ttl=3600).get(REQUEST) is not None
    os.utime(entry, (0, 0))
    assert cache_in(tmp_path, ttl=3600).get(REQUEST) is None
    assert cache_in(tmp_path).get(REQUEST) is not None


def test_a_damaged_entry_is_a_miss(tmp_path, entry):
    entry.write_bytes(entry.read_bytes()[:-3])
    assert cache_in(tmp_path).get(REQUEST) is None


def test_a_server_error_is_not_kept(tmp_path):
    cache_in(tmp_path).put(REQUEST, Response(REQUEST.url, status=500))
    assert cache_in(tmp_path).get(REQUEST) is None
