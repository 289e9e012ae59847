"""An answer that a proxy's vendor gave in the site's place is recognised."""

import pytest

from crawler.proxies import Proxy
from crawler.transport import vendor_answer


@pytest.mark.parametrize("status", [400, 402, 403, 404, 429, 500])
@pytest.mark.parametrize(
    "header",
    [
        ("Proxy-Status", "gw; received-status=404; error=http_request_denied"),
        ("x-brd-err-code", "client_10000"),
        ("X-BRD-Reason", "policy"),
        ("X-Error-Description", "Traffic limit reached"),
        ("Zyte-Error-Type", "/auth/account-suspended"),
    ],
)
def test_an_error_with_a_vendors_header_is_the_vendors(status, header):
    reason = vendor_answer(status, dict([header]), plain_http=False)
    assert all(word in reason for word in ("vendor", str(status), header[0]))
    assert vendor_answer(200, dict([header]), plain_http=True) is None


def test_other_errors_are_the_sites_except_a_402_on_http():
    assert vendor_answer(404, {"Proxy-Status": "gw; received-status=404"}, plain_http=True) is None
    assert vendor_answer(402, {}, plain_http=False) is None
    assert "402" in vendor_answer(402, {}, plain_http=True)


def test_a_password_that_the_vendor_echoes_is_not_shown():
    headers = {"X-Error-Description": "bad login ann:s3cret"}
    assert "s3cret" not in vendor_answer(403, headers, plain_http=True)
    proxy = Proxy("http", "gw.test", 8000, "ann", "s3cret")
    assert "bad login ann:***" in vendor_answer(403, headers, plain_http=True, proxy=proxy)
