"""Fixtures for every test."""

import gc
import os
from contextlib import closing

import pytest
import structlog

from crawler.base import logs

pytest.register_assert_rewrite("tests.support")

from tests.support.crawls import Crawls  # noqa: E402
from tests.support.forks import ForkServer  # noqa: E402
from tests.support.postgres import postgres_server, programs  # noqa: E402
from tests.support.runs import Cli, clean_environment  # noqa: E402
from tests.support.servers import RedisCluster, RedisServer  # noqa: E402
from tests.support.simulator import simulation  # noqa: E402


def pytest_collection_finish():
    """The sandbox shares this process. Going through all that pytest holds would stall it, and distort its record."""
    gc.freeze()


@pytest.fixture(autouse=True)
def default_logs():
    """Logging is set for the whole process, so one test's would decide where the next one's lines go."""
    logs._stderr = logs._Stderr()
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def shared_redis():
    """One server per worker. A test that stops or reconfigures Redis starts a `RedisServer` of its own."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(shared_redis):
    """The URL of an empty Redis."""
    shared_redis.call("FLUSHALL")
    return shared_redis.url


@pytest.fixture(scope="session")
def shared_cluster():
    with RedisCluster() as cluster:
        yield cluster


@pytest.fixture
def cluster_url(shared_cluster):
    """The URL of an empty three-shard Redis Cluster."""
    shared_cluster.flush()
    return shared_cluster.url


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as url:
        yield url


@pytest.fixture
def table(postgres):
    return f"{postgres}?table=t{os.urandom(4).hex()}"


@pytest.fixture(scope="session")
def forks():
    with closing(ForkServer(clean_environment() | {"SSL_CERT_FILE": os.devnull})) as server:
        yield server


@pytest.fixture
def cli(tmp_path, tmp_path_factory, forks):
    """Runs `python -m crawler` in `tmp_path`: `cli.run(...)` waits for it, `cli.start(...)` does not."""
    runner = Cli(tmp_path, tmp_path_factory.mktemp("logs"), forks)
    yield runner
    runner.close()


@pytest.fixture
def cold(cli):
    """Each of `cli`'s commands is a new interpreter, which imports for itself and has a hash seed of its own."""
    cli.forks = None


@pytest.fixture(params=["sqlite", "redis"])
def crawls(request, cli):
    """Crawls on each store in turn. A test may also ask for "simulated"."""
    if request.param == "simulated":
        return request.getfixturevalue("simulated")
    return Crawls(cli, request.getfixturevalue("redis_url") if request.param == "redis" else None)


@pytest.fixture
def local(cli):
    """Crawls on the embedded store, for what does not depend on the store."""
    return Crawls(cli)


@pytest.fixture
def simulated(tmp_path, tmp_path_factory):
    """Crawls on the embedded store and a virtual clock, for what only waits for timers."""
    with simulation(tmp_path, tmp_path_factory.mktemp("logs")) as cli:
        yield Crawls(cli)
