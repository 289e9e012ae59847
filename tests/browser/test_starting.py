"""How a browser is found and started."""

import sys
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from crawler.base.browsers import NoBrowser, find_browser


@pytest.mark.parametrize(
    ("user", "can_run", "tried"), [(1000, True, [True]), (1000, False, [True, False]), (0, False, [False])]
)
async def test_chromiums_sandbox_is_on_where_it_can_run_and_a_warning_says_where_not(monkeypatch, user, can_run, tried):
    from crawler.transport.browser import chromium

    async def launch(chromium_sandbox):
        launches.append(chromium_sandbox)
        if chromium_sandbox and not can_run:
            raise chromium.Error("No usable sandbox")

    launches = []
    monkeypatch.setattr("os.geteuid", lambda: user)
    chromium._warn_once.cache_clear()
    with capture_logs() as logs:
        await chromium._launch(SimpleNamespace(chromium=SimpleNamespace(launch=launch)), {})
    assert launches == tried
    assert ["without Chromium's sandbox" in entry["event"] for entry in logs] == ([] if can_run else [True])


def test_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(NoBrowser, match="apt install chromium"):
        find_browser(None)
    (tmp_path / "chromium-1200").mkdir()
    assert find_browser(None) is None  # Playwright's own
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(NoBrowser, match="pip install playwright"):
        find_browser(None)
