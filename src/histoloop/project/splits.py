"""Keeping each patient on one side of the split, and spreading work over the cohort."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from histoloop.errors import HistoloopError, some
from histoloop.project.entry import Entry


def assign_splits(
    entries: Sequence[Entry], undecided: Collection[int], test_share: float, seed: int
) -> list[Entry]:
    """Slides whose id is in `undecided` follow their patient, or else a seeded draw."""
    patients = patients_of(entries)
    sides = []
    for slides in patients:
        decided = {e.split: e for e in slides if e.id not in undecided and not e.removed}
        if len(decided) > 1:
            raise _on_both_sides(decided["train"], decided["test"])
        sides.append(next(iter(decided), None))
    if test_share:
        if any(sides) or len(patients) < 2 or not 0 < test_share < 1:
            raise HistoloopError(
                "Patients cannot be held out at random here.\n--test-share needs a number between "
                "0 and 1, at least two patients, and a list without a split."
            )
        held = min(max(1, round(test_share * len(patients))), len(patients) - 1)
        for index in np.random.default_rng(seed).permutation(len(patients))[:held]:
            sides[index] = "test"
    side_of = {e.id: side for slides, side in zip(patients, sides, strict=True) for e in slides}
    return [replace(e, split=side_of[e.id] or "train") if e.id in undecided else e for e in entries]


def leaked(fitted_on: Collection[int], entries: Sequence[Entry]) -> list[Entry]:
    """The test slides that are, or share a patient with, one of the slides with these ids."""
    ids = set(fitted_on)
    seen = {tie for entry in entries if entry.id in ids for tie in entry.ties}
    return [e for e in entries if e.split == "test" and not e.removed and e.ties & seen]


def refuse_leaked(fitted_on: Collection[int], entries: Sequence[Entry]) -> None:
    if seen := leaked(fitted_on, entries):
        raise HistoloopError(
            f"The model was fitted on {some([entry.name for entry in seen])}, or on the same "
            "patients, before they became test slides.\nRun `histoloop train` again."
        )


def spread(entries: Sequence[Entry]) -> list[Entry]:
    """An order whose every beginning is a fair mix of sites, groups and patients."""
    keys: list[Callable[[Entry], object]] = [
        lambda e: e.site,
        lambda e: e.group,
        lambda e: e.patient or e.id,
    ]

    def interleave(some: Sequence[Entry], depth: int) -> list[Entry]:
        if depth == len(keys):
            return list(some)
        groups = defaultdict(list)
        for entry in some:
            groups[keys[depth](entry)].append(entry)
        queues = [interleave(group, depth + 1) for group in groups.values()]
        return [entry for turn in zip_longest(*queues) for entry in turn if entry]

    # Names often follow the date of staining, and fingerprints follow nothing.
    return interleave(sorted(entries, key=lambda e: (e.slide.scan.fingerprint, e.name)), 0)


def patients_of(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The slides in sets that patients or identical files tie together, in order of name."""
    owner: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        tied = {id(owner[tie]): owner[tie] for tie in entry.ties if tie in owner}
        first, *others = [*tied.values(), [entry]]
        joining = [member for other in others for member in other]
        first += joining
        for member in [entry, *joining]:
            owner.update(dict.fromkeys(member.ties, first))
    sets = {id(slides): slides for slides in owner.values()}.values()
    return sorted(sets, key=lambda slides: min(entry.name for entry in slides))


def _on_both_sides(train: Entry, test: Entry) -> HistoloopError:
    copies = train.slide.scan.fingerprint == test.slide.scan.fingerprint
    who = "The same scan" if copies else f"Patient {train.patient or test.patient}"
    return HistoloopError(
        f"{who} is on both sides of the split: {train.name} is train and {test.name} is test.\n"
        "Put all of a patient's slides on one side, or the scores would flatter the model."
    )
