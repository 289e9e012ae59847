"""A Redis that a test may harm."""

import pytest

from tests.support.crawls import Crawls
from tests.support.servers import RedisServer


@pytest.fixture
def redis():
    """It keeps every write through a kill."""
    with RedisServer(aof=True) as server:
        yield server


@pytest.fixture
def cluster(cli, redis):
    """Crawls on that Redis."""
    return Crawls(cli, redis.url)


@pytest.fixture(autouse=True)
def no_second_opinions(cli):
    """These tests take a page that is fetched twice for work that was lost."""
    cli.env["CRAWLER_BANS_SECOND_OPINION"] = "false"
