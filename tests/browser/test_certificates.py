"""Chromium trusts what the rest of the crawl trusts."""

from crawler.sandbox import Sandbox


async def test_only_the_authorities_in_ssl_cert_file_are_added(bench_with, monkeypatch):
    bench = bench_with(tls=True, hosts=["shop.test"])
    monkeypatch.setenv("SSL_CERT_FILE", str(bench.sandbox.ca_file))
    bench.open()
    assert (await bench.get("https://shop.test/product/1", expect=".price")).captured
    with Sandbox(proxies=1, tls=True) as stranger:
        errors = [await bench.fail(stranger.url, proxy=proxy) for proxy in (stranger.proxies[0], None)]
        assert [error.fault for error in errors] == ["certificate", "request"]
        assert "SSL_CERT_FILE" in errors[0].reason
        assert stranger.record.requests == 0
