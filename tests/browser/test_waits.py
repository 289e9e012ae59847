"""What a process says that a rendered page is waiting for."""

from types import SimpleNamespace

from crawler import Request
from crawler.broker import open_loaded_store
from crawler.download import Download, Hooks
from crawler.download.standalone import open_downloader
from crawler.engine.running.waits import unanswered
from crawler.sandbox import Reply, Sandbox, Shop
from crawler.settings import load_settings
from tests.support.crawls import UNPACED


async def test_the_browsers_own_time_is_not_taken_for_a_silent_site(monkeypatch, tmp_path):
    from crawler.transport.browser.chromium import Chromium
    from crawler.transport.browser.tab import Tab

    def look(moment):
        """How many exits are held, and how many sites would be called silent if this moment lasted."""
        much_later = SimpleNamespace(held=dict(downloader.broker.held), clock=SimpleNamespace(now=lambda: 2**60))
        silent = unanswered(SimpleNamespace(broker=much_later, sender=downloader.sender))
        seen[moment] = (len(much_later.held), len(silent))

    def watched(moment, work):
        return lambda *arguments: look(moment) or work(*arguments)

    seen = {}
    monkeypatch.setattr(Chromium, "start", watched("starting", Chromium.start))
    monkeypatch.setattr(Tab, "open", watched("opening a tab", Tab.open))
    shell = Reply("<body><script>document.body.innerHTML = '<h1>Tea</h1>'</script>")
    with Sandbox(Shop(latency=0, handler=watched("asking", lambda visit: shell)), proxies=1) as sandbox:
        given = {"proxies.sources": sandbox.proxies, "engine.state_dir": str(tmp_path), "robots.obey": False}
        settings = load_settings(overrides=UNPACED | given, environ={})
        request = Request(sandbox.url, render="auto", expect="h1").replace(allow_private=True)
        request.on_page = lambda page: look("steering")
        async with open_loaded_store(settings) as (store, _), open_downloader(store, settings, "a", Hooks()) as joined:
            downloader = joined.downloader
            await downloader.download(Download(request))
    assert seen == {"starting": (0, 0), "opening a tab": (1, 0), "asking": (1, 1), "steering": (1, 0)}
    assert not downloader.sender.in_browser
