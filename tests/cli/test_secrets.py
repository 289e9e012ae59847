"""What the command line may repeat of the words that it was given."""

import pytest

from crawler.base.logs import redact_arguments
from crawler.cli import main
from crawler.sandbox import Reply, Sandbox, Shop


@pytest.mark.parametrize(
    "words",
    [
        "run s --proxy http://ann:pw-x@127.0.0.1:1",
        "run s --proxy=ann:pw-x@127.0.0.1:1",
        "run s --proxy 127.0.0.1:1:ann:pw-x",
        "run s --concurrency=127.0.0.1:1:ann:pw-x",
        "run s http://127.0.0.1/list?key=pw-x",
        "run s password=pw-x",
        "run s --api-key pw-x",
        "proxies redis://:pw-x@127.0.0.1",
    ],
)
def test_a_usage_error_shows_no_password(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    error = capsys.readouterr().err
    assert "***" in error and "pw-x" not in error


def test_arguments_are_masked_by_name_and_by_form():
    secret = dict.fromkeys(["password", "API_KEY", "apiKey", "key", "pwd", "authorization", "client_secret"], "pw-x")
    secret |= {"tokens": ["pw-x"], "urls": ["http://ann:pw-x@shop.example/"], "via": "127.0.0.1:1:ann:pw-x"}
    assert "pw-x" not in str(redact_arguments(secret))
    plain = {"author": "Ann", "keywords": "tea", "passengers": 2, "auth": True, "since": "2030-01-31T09:00:00"}
    assert redact_arguments(plain) == plain


def test_a_secret_argument_is_in_no_report_on_its_job(cli):
    cli.write(
        "s.py",
        """
        from crawler import Request, Spider

        class S(Spider):
            url: str
            password: str

            def start(self):
                yield Request(f"{self.url}login/{self.password}")
        """,
    )
    with Sandbox(Shop(handler=lambda visit: Reply("no", 400)), proxies=0) as sandbox:
        cli("run", "s.py", "-a", f"url={sandbox.url}", "-a", "password=opensesame", status=3)
    assert cli("jobs", "list", "--json", status=0).json()[0]["arguments"] == {"url": sandbox.url, "password": "***"}
    status = cli("status", "s", "--json", status=0).json()
    assert [job["spider"] for job in status["jobs"]] == ["s"] and "/login/***" in str(status["failures"])
    assert "password=***" in cli("jobs", "retry", status=0).stdout
    assert not any("opensesame" in run.stdout + run.stderr for run in cli.runs)
