"""A spider's logger: the crawl's own, which can also be called as Scrapy's `self.log` is."""

from typing import Any

from crawler.base.logs import DEBUG, ERROR, INFO, WARNING, Logger


class SpiderLog(Logger):
    """`log.info("saved", id=7)`, `log.info("saved %s", 7)`, or `log("saved")`."""

    __slots__ = ()

    def __call__(self, message: object, level: int = DEBUG, **fields: Any) -> None:
        self.log(level, message, **fields)

    def log(self, level: int, message: object, /, *args: Any, **fields: Any) -> None:
        methods = ((ERROR, self.error), (WARNING, self.warning), (INFO, self.info))
        next((method for least, method in methods if level >= least), self.debug)(message, *args, **fields)
