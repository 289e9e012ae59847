"""The files in configs/ work as they are."""

import shlex
import subprocess
import sys

import pytest
import yaml

from crawler.cli import _parser
from crawler.sandbox import Sandbox, Shop
from crawler.settings import load_settings
from tests.support.crawls import Crawls, every
from tests.support.runs import ROOT
from tests.support.servers import RedisServer, need

CONFIGS = ROOT / "configs"


class ShippedRedis(RedisServer):
    def command(self):
        return [need("redis-server"), CONFIGS / "redis.conf", "--port", self.port]


def commands():
    compose = yaml.safe_load((CONFIGS / "compose.yml").read_text())
    yield from (service["command"] for service in compose["services"].values() if "build" in service)
    for resource in yaml.safe_load_all((CONFIGS / "kubernetes.yml").read_text()):
        containers = resource["spec"]["template"]["spec"]["containers"] if "template" in resource["spec"] else []
        yield from (container["args"] for container in containers if container["image"].startswith("crawler"))
    unit = (CONFIGS / "crawler@.service").read_text()
    yield shlex.split(unit.partition("\nExecStart=")[2].partition("\n")[0])[1:]


@pytest.mark.parametrize(("name", "shared"), [("one-host.toml", False), ("cluster.toml", True)])
def test_the_settings_load(name, shared):
    assert bool(load_settings(config=str(CONFIGS / name), environ={}).redis.url) == shared


def test_every_deployment_runs_a_command_that_exists():
    parsed = [_parser(words).parse_args(words).command for words in commands()]
    assert parsed == ["run", "monitor", "run", "monitor", "run"]


@pytest.mark.parametrize(
    ("words", "status"), [(["run"], 0), (["run", "no_such"], 0), (["status", "--redis", "unix:///no/such"], 1)]
)
def test_compose_restarts_a_worker_only_if_that_can_help(words, status, tmp_path):
    _, *entrypoint = yaml.safe_load((CONFIGS / "compose.yml").read_text())["services"]["worker"]["entrypoint"]
    ended = subprocess.run([sys.executable, *entrypoint, *words], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, "crawler" in ended.stderr, "Traceback" in ended.stderr) == (status, True, False)


def test_a_crawl_with_the_cluster_settings_survives_a_restart_of_the_configured_redis(cli):
    with ShippedRedis() as redis, Sandbox(Shop(10), proxies=3) as sandbox:
        crawls = Crawls(cli, redis.url)
        run = crawls.run("Catalogue", sandbox, "--config", CONFIGS / "cluster.toml", "--job", "a")
        redis.restart()
        assert redis.call("HGET", "crawler:{job:a}", "state") == "done"
    assert crawls.ids() == every(10)
    assert '"warning"' not in run.stderr
