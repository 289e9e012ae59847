import pytest

from crawler.sandbox import Sandbox
from tests.support.editions import Editions
from tests.support.webhook import Webhook


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def site():
    """Three products behind a few proxies. The sandbox is in `.sandbox`."""
    site = Editions({1: 10, 2: 20, 3: 30})
    with Sandbox(site.shop, proxies=12) as site.sandbox:
        yield site
        site.release.set()
