"""`crawler jobs` and `crawler export`."""

import shlex

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every
from tests.support.runs import wait_until


@pytest.mark.parametrize("crawls", ["redis"], indirect=True)
def test_a_waiting_job_is_fed_paused_resumed_and_cancelled(crawls):
    def jobs(*words, status=0, **options):
        return crawls.command("jobs", *words, status=status, **options)

    with Sandbox(proxies=0) as sandbox:
        one, two, three = (f"{sandbox.url}product/{number}" for number in (1, 2, 3))
        run = crawls.start("Products", sandbox, "--keep-alive", "--job", "feed", count=1)
        wait_until(lambda: sandbox.record.hits_by_path["/product/1"])
        assert "is running" in jobs("delete", status=2).stderr
        jobs("pause")
        jobs("add", "feed", "--callback", "product", stdin=f"{one}\n\n{two}\n")
        jobs("add", "products", "--again", "--callback", "product", one, three)
        assert [(job["state"], job["pending"]) for job in jobs("list", "--json").json()] == [("paused", 3)]
        jobs("resume", "feed")
        wait_until(lambda: len(sandbox.record.visits_to("/product")) == 4)
        jobs("cancel")
        assert run.wait().json()["state"] == "cancelled"
        assert "takes no more" in jobs("add", "feed", two, status=2).stderr
    assert crawls.ids() == [1, 1, 2, 3]


def test_a_job_that_is_cancelled_while_nobody_runs_it_expires_too(crawls):
    with Sandbox(Shop(latency=600), proxies=0) as sandbox:
        run = crawls.start("Products", sandbox, count=3, settings={"robots.obey": "false"})
        wait_until(lambda: sandbox.record.requests)
        run.kill()
    crawls.command("jobs", "cancel", "--set", "job.keep=0.001", status=0)
    assert [job["pending"] for job in crawls.command("jobs", "list", "--json", status=0).json()] == [0]


def test_failed_requests_are_shown_and_run_again_by_the_command_given(simulated):
    shop = Shop(handler=lambda visit: Reply("no", 400) if visit.path == "/product/2" else None)
    with Sandbox(shop, proxies=0) as sandbox:
        simulated.run("Products", sandbox, count=3, status=3)
        failed = simulated.command("jobs", "failed", "--json", status=0).json()
        assert [(one["url"], one["status"]) for one in failed] == [(f"{sandbox.url}product/2", 400)]
        shop.handler = None
        _, *words = shlex.split(simulated.command("jobs", "retry", status=0).stdout.splitlines()[-1])
        simulated.command(*words, "-o", "out.jsonl", status=0)
    assert simulated.ids() == every(3)


def test_export_drains_each_output_once_and_copies_on_request(local, cli):
    with Sandbox(proxies=0) as sandbox:
        local.run("Products", sandbox, count=5, output="first.jsonl")
    for _ in range(2):
        cli("export", "-o", "drained.jsonl", "-o", "first.jsonl", "-O", "whole.jsonl", status=0)
    assert local.ids("drained.jsonl") == local.ids("first.jsonl") == local.ids("whole.jsonl") == every(5)
    assert [len(cli("export", "products", *more, status=0).items()) for more in ([], [], ["--copy"])] == [5, 0, 5]


def test_items_that_went_nowhere_protect_a_job_until_they_are_exported(cli):
    cli.write("s.py", "from crawler import Spider\nclass S(Spider):\n    def start(self):\n        yield {'id': 1}\n")
    cli("run", "s.py", status=0)
    assert "1 undelivered item" in cli("jobs", "delete", status=2).stderr
    assert cli("export", "--set", "job.keep_items=0", status=0).items() == [{"id": 1}]
    assert "no longer holds the first 1 item" in cli("export", "--copy", status=0).stderr
    cli("jobs", "delete", status=0)
    assert "no jobs" in cli("export", status=2).stderr
