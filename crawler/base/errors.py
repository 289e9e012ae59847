"""The exceptions that cross package boundaries. Their messages are written for the user."""


class CrawlerError(Exception):
    """A problem that the command line reports as one message, without a traceback."""

    exit_status = 1


class UsageError(CrawlerError, ValueError):
    """Bad usage, configuration or input."""

    exit_status = 2


class StoreError(CrawlerError):
    """The store refused an operation, and repeating it will not help."""


class StoreUnavailable(StoreError):
    """The store did not answer. The operation may have been applied; it is safe to repeat."""


class StoreFull(StoreUnavailable):
    """The store has no room. Nothing was applied."""


class OutputError(CrawlerError):
    """An output could not be written. Its items stay in the job's log."""


class LimitExceeded(CrawlerError):
    """A page went over one of the `limits.*` settings. It fails its request, with no retry."""


class Banned(Exception):
    """Raise from a callback to say that the page is a refusal, as the detector would."""

    def __init__(self, reason: str = "the spider recognised a block page") -> None:
        super().__init__(reason)
        self.reason = reason


class Retry(Exception):
    """Raise from a callback to fetch the page again after a pause. The exit is not blamed."""

    def __init__(self, reason: str = "the spider asked for the page again") -> None:
        super().__init__(reason)
        self.reason = reason


class CloseSpider(Exception):
    """Raise from a callback or a hook to end the whole job. What the callback has yielded so far is kept."""

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
        # A job that ends with no reason was crawled to its end.
        self.reason = str(reason or "cancelled")


class DropItem(Exception):
    """Raise from `process_item` to discard the item."""
