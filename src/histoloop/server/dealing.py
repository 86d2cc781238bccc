"""Sharing the queue out: a region goes to one reader or, if it is a blind one, to several."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from time import monotonic
from typing import NamedTuple

from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.regions import Region, labelled_area
from histoloop.project.settings import SharingSettings
from histoloop.server.accounts import Accounts, Role

# The region that a reader is on, and two that the page may already be fetching.
_HAND = 3
_PRESENT_SECONDS = 60
_ABSENT_SECONDS = 30 * 60  # Then the regions that a reader has not begun go to others.
_KEPT_SECONDS = 10 * 60  # A place in a blind region, for a reader who has not begun it.


class _Dealt(NamedTuple):
    region: int
    reader: str
    blind: bool
    skipped: bool = False
    labelled: bool = False


class Dealer:
    def __init__(self, accounts: Accounts, settings: SharingSettings) -> None:
        self._accounts, self._database, self._settings = accounts, accounts.database, settings
        self._lock, self._started = threading.RLock(), monotonic()
        # When each reader was last here, and when each (region, reader) was dealt.
        self._times: dict[object, float] = {}
        self._dealt: dict[int, dict[str, _Dealt]] = defaultdict(dict)
        for row in self._database.query("SELECT * FROM dealt"):
            self._dealt[row["region"]][row["reader"]] = _Dealt(*row)
        self.blind = frozenset(n for n, own in self._dealt.items() if _is_blind(own))
        self.held = 0  # Open regions that are in someone's hand, and so of no use to the others.

    @property
    def present(self) -> int:
        """How many readers are at work."""
        return sum(
            r in self._times and self._within(_PRESENT_SECONDS, r) for r in self._labellers()
        )

    def hand(
        self,
        reader: str,
        regions: Sequence[Region],
        waiting: Sequence[Region],
        entries: Sequence[Entry],
        labels: Labels,
    ) -> list[Region]:
        """The reader's open regions, topped up. `waiting` are those that nobody has labelled."""
        by_name, own = {entry.name: entry for entry in entries}, labels.of(reader)

        def untouched(region: Region) -> bool:
            return not labelled_area(own.on(by_name[region.slide]), region.box)

        with self._lock:
            self._times[reader], labellers = monotonic(), self._labellers()
            blind = [r for r in regions if r.number in self.blind]
            hand = []
            for region in (r for r in blind if self._holds(reader, r)):
                dealt, labelled = self._dealt[region.number][reader], not untouched(region)
                if labelled != dealt.labelled:
                    self._save(dealt._replace(labelled=labelled), ())
                hand += [] if labelled else [region]
            has_blind, single = bool(hand), [r for r in waiting if r.number not in self.blind]
            hand += [r for r in single if self._holds(reader, r)]
            shared = (r for r in blind if self._has_room(reader, r, labellers) and untouched(r))
            free = (r for r in single if not self._is_held(r, labellers))
            while True:
                # Others' blind regions come before any new one, but in no long run for a newcomer.
                room, due = len(hand) < _HAND, self._next_is_blind() and len(labellers) > 1
                if (not has_blind or (room and due)) and (new := next(shared, None)):
                    self._deal(new, reader, blind=True)
                elif room and (new := next(free, None)):
                    unseen = new.number not in self._dealt and untouched(new)
                    self._deal(new, reader, due and unseen)
                else:
                    break
                hand.append(new)
                has_blind |= new.number in self.blind
            self.held = sum(r.number in self.blind or self._is_held(r, labellers) for r in waiting)
        return sorted(hand, key=lambda region: region.number)

    def blind_progress(self) -> list[int]:
        """For each blind region, how many readers have labelled it."""
        with self._lock:
            return [sum(d.labelled for d in self._dealt[region].values()) for region in self.blind]

    def give(self, regions: Iterable[Region], reader: str) -> None:
        """For regions that the reader chose."""
        with self._lock:
            for region in regions:
                if not self._dealt.get(region.number):
                    self._deal(region, reader, blind=False)

    def skip(self, region: int, reader: str, skipped: bool) -> bool:
        """Note it. True if the region is this reader's alone, and so is skipped for everyone."""
        with self._lock:
            if dealt := self._dealt.get(region, {}).get(reader):
                self._save(dealt._replace(skipped=skipped), ())
            return bool(dealt and not dealt.blind)

    def _holds(self, reader: str, region: Region) -> bool:
        dealt = self._dealt.get(region.number, {}).get(reader)
        return bool(dealt and not dealt.skipped)

    def _is_held(self, region: Region, labellers: set[str]) -> bool:
        return any(
            reader in labellers and self._within(_ABSENT_SECONDS, reader)
            for reader in self._dealt.get(region.number, ())
        )

    def _has_room(self, reader: str, region: Region, labellers: set[str]) -> bool:
        given = self._dealt[region.number]
        takers = (
            dealt.labelled
            or (not dealt.skipped and r in labellers and self._within(_KEPT_SECONDS, dealt[:2]))
            for r, dealt in given.items()
        )
        return reader not in given and sum(takers) < self._settings.blind_readers

    def _within(self, seconds: float, event: object) -> bool:
        return monotonic() - self._times.get(event, self._started) < seconds

    def _labellers(self) -> set[str]:
        accounts = self._accounts.all().values()
        return {a.name for a in accounts if a.role != Role.VIEWER and not a.revoked}

    def _next_is_blind(self) -> bool:
        return len(self.blind) < round(self._settings.blind_share * (len(self._dealt) + 1), 9)

    def _deal(self, region: Region, reader: str, blind: bool) -> None:
        absent = () if region.number in self.blind else list(self._dealt.get(region.number, ()))
        self._save(_Dealt(region.number, reader, blind), absent)
        self._times[region.number, reader] = monotonic()
        if blind:
            self.blind |= {region.number}

    def _save(self, dealt: _Dealt, taken_from: Collection[str]) -> None:
        with self._database.transaction() as connection:
            statement = "DELETE FROM dealt WHERE region = ? AND reader = ?"
            connection.executemany(statement, [(dealt.region, reader) for reader in taken_from])
            connection.execute("INSERT OR REPLACE INTO dealt VALUES (?, ?, ?, ?, ?)", dealt)
        others = {r: d for r, d in self._dealt[dealt.region].items() if r not in taken_from}
        self._dealt[dealt.region] = others | {dealt.reader: dealt}


def _is_blind(given: dict[str, _Dealt]) -> bool:
    return any(dealt.blind for dealt in given.values())
