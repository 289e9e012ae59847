"""Advised commands reach the same store when pasted, and show no password."""

import shlex

import pytest

from crawler.base.commands import command, store_flags
from crawler.settings import load_settings

SECRET_URL = "redis://:s3cr3t@host:6379/0"


@pytest.mark.parametrize(
    ("overrides", "environ", "flags"),
    [
        ({}, {}, []),
        ({"redis.url": "redis://host/1"}, {}, ["--redis", "redis://host/1"]),
        ({}, {"CRAWLER_REDIS_URL": "redis://host/1"}, ["--redis", "redis://host/1"]),
        ({}, {"CRAWLER_REDIS_URL": SECRET_URL}, []),
        ({"redis.url": SECRET_URL}, {}, ["--redis", "redis://***@host:6379/0"]),
        ({"redis.namespace": "shop"}, {}, ["--set", "redis.namespace=shop"]),
        ({"engine.state_dir": "/my state"}, {}, ["--set", "engine.state_dir=/my state"]),
    ],
)
def test_a_command_names_its_store(overrides, environ, flags):
    settings = load_settings(overrides=overrides, environ=environ)
    text = command("jobs", "retry", "Bob's $HOME; job", flags=store_flags(settings, None, overrides))
    assert shlex.split(text) == ["crawler", "jobs", "retry", "Bob's $HOME; job", *flags]


def test_a_password_stays_in_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prod.toml").write_text(f'redis.url = "{SECRET_URL}"')
    settings = load_settings(config="prod.toml", environ={})
    assert store_flags(settings, "prod.toml") == ["--config", str(tmp_path / "prod.toml")]
