"""Sessions that clients name. Every process of the pool finds the same exit under one name."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from msgspec.structs import replace

from crawler.base.aio import stop
from crawler.broker.broker import Broker
from crawler.broker.cooldowns import ban_key
from crawler.broker.exits import Exit
from crawler.broker.lease import Lease, Need
from crawler.broker.notes import Binding
from crawler.broker.replica import NamedSession
from crawler.broker.tokens import new_token, outlived

_LOOK_AGAIN = 0.5
"""Seconds to wait for a free exit, before seeing whether another process has found the session one."""
_RENEWALS = 20
"""How often in its lifetime a busy session is written to the store."""


def _owner(name: str) -> str:
    return f"client {name}"


class NamedSessions:
    """Gives each name an exit of its own, until it goes unused for `ttl` seconds or can serve it no longer.

    It keeps no cookies, and any number of requests may use a name at once.
    """

    def __init__(self, broker: Broker, ttl: float) -> None:
        self._broker, self._ttl = broker, int(ttl * 1000)
        self._notes, self._bindings = broker.replica.named, broker.replica.bindings
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def exit_of(self, name: str) -> Exit | None:
        """The session's exit, as far as this process has heard."""
        note = self._notes.get(name)
        return self._broker.access.exits.by_id.get(note.exit) if note else None

    def has_begun(self, name: str) -> bool:
        note = self._notes.get(name)
        return bool(note and note.begun)

    async def refresh(self, name: str) -> None:
        """Hear what other processes have done with the session."""
        self._notes.update(name, lambda old: old, self._ttl)
        await self._notes.settled(name)

    async def route(self, name: str, need: Need) -> Need:
        """Narrow a need to the session's exit. Waits for a new one if it has none that will do."""
        if self._broker.access.is_direct(need.tier, need.country):
            return need
        need = need._replace(session=True)
        self._broker.access.check(need)
        async with self._locks.setdefault(name, asyncio.Lock()):
            while not (exit := self._usable_exit(name, need)):
                await self.refresh(name)
                if not self._usable_exit(name, need):
                    self.end(name)
                    await self._claim(name, need)
        self._renew(name, exit, need.site)
        return need._replace(exit=exit.id, owner=_owner(name))

    def use(self, name: str, lease: Lease) -> None:
        """Note that the session is at work on this lease, and give the lease the session's own IP."""
        note = self._notes.get(name)
        if lease.exit and note and note.exit == lease.exit.id:
            self._renew(name, lease.exit, lease.site)
            if note.own_token:
                lease.proxy = lease.exit.proxy.with_session(note.own_token)

    @asynccontextmanager
    async def keeping(self, name: str, lease: Lease) -> AsyncIterator[None]:
        """The session counts as in use throughout the block, however long that takes. No name is no session."""

        async def renew() -> None:
            while True:
                await asyncio.sleep(self._ttl / 1000 / _RENEWALS)
                self.use(name, lease)

        tasks = [asyncio.create_task(renew())] if name else []
        try:
            yield
        finally:
            self.use(name, lease)
            await stop(*tasks)

    def begin(self, name: str) -> None:
        """A site has seen the session, so it no longer leaves its exit for a passing fault."""
        if (note := self._notes.get(name)) and not note.begun:
            self._notes.update(
                name, lambda old: replace(old, begun=True) if old and old.exit == note.exit else old, self._ttl
            )

    def end(self, name: str) -> None:
        """Free the session's exit. Its next use gets another."""
        if note := self._notes.get(name):
            if exit := self.exit_of(name):
                self._unbind(name, exit)
            self._notes.update(name, lambda old: None if old and old.since == note.since else old, self._ttl)

    def _usable_exit(self, name: str, need: Need) -> Exit | None:
        broker, note, exit = self._broker, self._notes.get(name), self.exit_of(name)
        if not (note and exit and broker.access.fits(exit, need) and broker.token_of(exit) == note.token):
            return None
        now, binding = broker.clock.now(), self._bindings.get(exit.key)
        ban = broker.replica.bans.get(ban_key(exit, need.site))
        lost = (
            not (binding and binding.session == _owner(name))
            or outlived(exit.proxy, (now - note.since) / 1000, (now - note.used) / 1000)
            or (ban and ban.kind == "ban" and ban.until > now)
            or (not note.begun and broker.access.cooling_until(exit, need.site) > now)
        )
        return None if lost else exit

    async def _claim(self, name: str, need: Need) -> None:
        """Bind a free exit, unless another process does so first. The lease keeps other sessions off meanwhile."""
        lease = await self._broker.acquire(need, _LOOK_AGAIN)
        if not (lease and (exit := lease.exit)):
            return
        now, proxy = self._broker.clock.now(), exit.proxy
        timed = proxy.gateway and (proxy.session_ttl or proxy.session_idle)
        ours = NamedSession(exit.id, now, now, lease.token, new_token(exit) if timed else "")
        try:
            self._bindings.put(exit.key, Binding(_owner(name), (need.site,), now + self._ttl), self._ttl)
            self._notes.update(name, lambda old: old or ours, self._ttl)
            await self._notes.settled(name)
        finally:
            if self.exit_of(name) is not exit:
                self._unbind(name, exit)
            self._broker.release(lease)

    def _renew(self, name: str, exit: Exit, site: str) -> None:
        now, note, binding = self._broker.clock.now(), self._notes.get(name), self._bindings.get(exit.key)
        lifetime = min(self._ttl, (exit.proxy.session_idle or self._ttl) * 1000)
        if not (note and binding) or (site in binding.sites and note.used > now - lifetime / _RENEWALS):
            return

        def extended(old: Binding | None) -> Binding | None:
            if not old or old.session != _owner(name):
                return old
            return Binding(old.session, tuple(dict.fromkeys((*old.sites, site))), now + self._ttl)

        self._bindings.update(exit.key, extended, self._ttl)
        self._notes.update(name, lambda old: replace(old, used=now) if old and old.exit == exit.id else old, self._ttl)

    def _unbind(self, name: str, exit: Exit) -> None:
        self._bindings.update(exit.key, lambda old: None if old and old.session == _owner(name) else old, self._ttl)
