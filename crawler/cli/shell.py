"""`crawler shell`."""

import asyncio
import code
import signal
import sys
import traceback
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawler.base.errors import CrawlerError
from crawler.cli.fetch import add_fetching, describe, fetch, request_of, spider_of
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.web import Request, Response

_BANNER = 'You have response, spider, Request and fetch(url). Try response.css("title::text").get(). Ctrl-D leaves.'


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("page", metavar="URL|FILE", nargs="?", help="what `response` holds at first")
    parser.add_argument("--url", help="where a saved page came from, for its links")
    parser.add_argument("-c", dest="code", metavar="CODE", help="run this, print its last value, and exit")
    add_fetching(parser)


class _Shell:
    """The names that `crawler shell` gives its user, and the `fetch` that updates them."""

    def __init__(self, args: Namespace) -> None:
        from crawler.web import Request

        self._args, self._spider = args, spider_of(args)
        self.names: dict[str, Any] = {"spider": self._spider, "fetch": self.fetch, "Request": Request, "response": None}

    def _hold(self, response: "Response") -> None:
        self.names |= {"response": response, "request": response.request}

    def read(self, path: str) -> None:
        from crawler.testing import saved_page

        self._hold(saved_page(path, self._args.url) if self._args.url else saved_page(path))

    def fetch(self, url: "str | Request") -> "Response":
        """Fetch a URL, a link of the present page, or a Request, into `response`."""
        if isinstance(url, str):
            url = request_of(self.names["response"].urljoin(url) if self.names["response"] else url, self._args)
        # The prompt blocks this thread's event loop, so each fetch has a thread and a loop of its own.
        with ThreadPoolExecutor(1) as thread:
            fetched = thread.submit(asyncio.run, fetch(self._spider, url)).result()
        print(describe(fetched), file=sys.stderr)
        self._hold(fetched.response)
        return fetched.response

    def run(self, source: str, show_all: bool) -> int:
        """Print the value of the last expression; with `show_all`, of each one, as a prompt would."""
        import ast

        try:
            statements = ast.parse(source, "<input>").body
            for statement in statements:
                if not isinstance(statement, ast.Expr):
                    exec(compile(ast.Module([statement], []), "<input>", "exec"), self.names)
                    continue
                value = eval(compile(ast.Expression(statement.value), "<input>", "eval"), self.names)
                if value is not None and (show_all or statement is statements[-1]):
                    print(value)
        except CrawlerError:
            raise
        except Exception as error:
            traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
            return 1
        return 0

    def interact(self) -> int:
        with suppress(ImportError):
            import readline
            import rlcompleter

            readline.set_completer(rlcompleter.Completer(self.names).complete)
            readline.parse_and_bind("tab: complete")
        code.interact(_BANNER, local=self.names, exitmsg="")
        return 0


async def main(args: Namespace, settings: Settings) -> int:
    shell = _Shell(args)
    # asyncio's handler would only cancel this task, which the prompt never notices.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if args.page and "://" in args.page and not args.page.startswith("file://"):
        shell.fetch(args.page)
    elif args.page:
        shell.read(args.page.removeprefix("file://"))
    if args.code is not None:
        return shell.run(args.code, show_all=False)
    return shell.interact() if sys.stdin.isatty() else shell.run(sys.stdin.read(), show_all=True)
