"""Sending a message to the services that `--notify` names, through apprise."""

import asyncio
import logging
import re
from hashlib import sha256
from typing import TYPE_CHECKING

from crawler.base.errors import UsageError
from crawler.base.logs import get_logger, hide_secret
from crawler.watch.messages import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

PAUSES = (1.0, 3.0, 9.0)
"""Between the attempts at one send."""
_TIMEOUT = 30
_SHORTEST_TOKEN = 12
# Chat services act on these even in plain text: mentions, and links that hide their address.
_CHAT_MARKUP = re.compile(r"(?<=@)(?=\w)|(?<=<)(?=[@!#]|\w+:)|(?<=\])(?=\()")
_WEBHOOKS = ("json", "form", "xml")


class Recipient:
    """One service. Its URL holds a token, so it is shown only by its scheme."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.strip().partition("://")
        self.label = f"{scheme}://***" if rest and re.fullmatch(r"[\w+.-]{1,20}", scheme) else "***"
        self.id = sha256(url.strip().encode()).hexdigest()[:16]
        self._service = self._load(url.strip())
        for secret in (rest, *(part for part in re.split(r"[/?&=@]", rest) if _may_be_a_token(part))):
            hide_secret(secret)
        self._is_webhook = scheme.lower().removesuffix("s") in _WEBHOOKS

    async def send(self, message: Message) -> str:
        """Try a few times. Returns why the last attempt failed, or nothing."""
        for pause in PAUSES:
            if not (problem := await asyncio.to_thread(self._send_once, message)):
                return ""
            get_logger().warning("The message was not sent; trying again", to=self.label, cause=problem)
            await asyncio.sleep(pause)
        return await asyncio.to_thread(self._send_once, message)

    def _load(self, url: str) -> "NotifyBase":
        try:
            from apprise import Apprise
        except ImportError:
            raise UsageError("--notify needs the notify extra. Run: pip install apprise") from None
        # These libraries log URLs, and so tokens, to whatever handler the program or a spider has set up.
        logging.getLogger("apprise").propagate = False
        logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
        if (service := Apprise.instantiate(url)) is None:
            raise UsageError(
                f"Cannot notify {self.label}: the service is unknown, or a part of the URL is missing or malformed."
                " Write it as apprise does: tgram://TOKEN/CHAT for Telegram, or json://HOST/PATH"
                " for a webhook."
            )
        return service

    def _send_once(self, message: Message) -> str:
        from apprise import Apprise, NotifyFormat, NotifyType

        title = self._inert(message.title)[: self._service.title_maxlen or None]
        body = self._inert(message.body(lambda text: self._fits(title, self._inert(text))))
        kind = NotifyType.FAILURE if message.alarming else NotifyType.INFO
        # Told that the body is text, apprise escapes it for a service that reads HTML or Markdown.
        with Apprise([self._service]).notify(body, title, kind, NotifyFormat.TEXT, timeout=_TIMEOUT) as result:
            if result:
                return ""
            # Only the status is taken from apprise's account, which may quote the URL.
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        return f"it answered with status {status[1]}" if status else "it could not be reached, or refused"

    def _inert(self, text: str) -> str:
        return text if self._is_webhook else _CHAT_MARKUP.sub("\u200b", text)

    def _fits(self, title: str, body: str) -> bool:
        """Escapes count towards the service's limit, and so does the title where it is put above the body."""
        from apprise import NotifyFormat
        from apprise.conversion import convert_between

        service = self._service
        counts_title = not service.title_maxlen or service.overflow_amalgamate_title
        text = f"<b>{title}</b>\r\n{body}" if counts_title else body
        if 0 < service.body_max_line_count <= text.count("\n"):
            return False
        sent = convert_between(NotifyFormat.TEXT, service.resolve_format(NotifyFormat.TEXT), text)  # type: ignore[no-untyped-call]
        return len(sent) <= int(service.body_maxlen)


def _may_be_a_token(part: str) -> bool:
    """Masking a host's name would only garble other lines of the log."""
    return len(part) >= _SHORTEST_TOKEN and not re.fullmatch(r"[\w-]+(\.[\w-]+)+(:\d+)?|localhost:\d+", part)
