"""Matching the class names and values in a file to the project's classes."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from histoloop.errors import HistoloopError, LabelFileError, some
from histoloop.labels.classes import AVOID, MARKS, SKIP, UNSURE, TissueClass, name_key

# In grey levels. Colour management in a paint program moves a colour about this far.
_COLOR_TOLERANCE = 24


class Matcher:
    """Gives each name, mask value or #rrggbb a class id or a mark; None means that it is left out.

    `merges` says what classes that were merged away now read as. `mapping` is the user's
    FROM=TO, where FROM may be `*` for everything that matches nothing else.
    """

    def __init__(
        self,
        classes: Sequence[TissueClass],
        merges: Mapping[int, int],
        mapping: Mapping[str, str],
        avoid_color: str = "",
        former_names: Iterable[tuple[str, int]] = (),
    ) -> None:
        self._names = [c.name for c in classes if c.id not in merges]
        self._by_value = {c.value: merges.get(c.id, c.id) for c in classes}
        self._by_name = {name_key(name): merges.get(id, id) for name, id in former_names}
        self._by_name |= {name_key(c.name): self._by_value[c.value] for c in classes}
        self._by_name |= {**MARKS, AVOID: UNSURE}
        self._colors = [(c.color, self._by_value[c.value]) for c in classes]
        self._colors += [(avoid_color, UNSURE)] if avoid_color else []
        self._mapping = {
            name_key(str(source)): None if name_key(target) == SKIP else self.meaning(target)
            for source, target in mapping.items()
        }

    def meaning(self, name: str) -> int:
        """The class id or mark of this name."""
        if name_key(name) not in self._by_name:
            raise HistoloopError(
                f"There is no class called {name!r}.\n"
                f"Choose from: {', '.join([*self._names, *MARKS])}."
            )
        return self._by_name[name_key(name)]

    def class_id(self, name: str) -> int:
        if (meaning := self.meaning(name)) < 0:
            raise HistoloopError(
                f"{name!r} is not a class.\nChoose from: {', '.join(self._names)}."
            )
        return meaning

    def is_mapped(self, item: str | int) -> bool:
        return name_key(str(item)) in self._mapping

    def by_value(self, value: int) -> int | None:
        return self._by_value.get(value)

    def by_color(self, color: str) -> int | None:
        """The meaning of the nearest known colour, if it is near and means one thing."""
        if not re.fullmatch("#[0-9a-f]{6}", color):
            return None
        away = [
            (math.dist(bytes.fromhex(color[1:]), bytes.fromhex(known[1:])), meaning)
            for known, meaning in self._colors
        ]
        least = min(min(away)[0], _COLOR_TOLERANCE)
        meanings = {meaning for distance, meaning in away if distance <= least}
        return meanings.pop() if len(meanings) == 1 else None

    def match(
        self, found: Iterable[str | int], file: Path, minor: Collection[str | int] = ()
    ) -> dict[str | int, int | None]:
        """Those in `minor` are left out, and not refused, if they match nothing."""
        matched: dict[str | int, int | None] = {}
        unmatched = []
        for item in dict.fromkeys(found):
            key = name_key(str(item))
            known = self._by_value.get(item) if isinstance(item, int) else self._by_name.get(key)
            known = self.by_color(key) if known is None else known
            if key in self._mapping:
                matched[item] = self._mapping[key]
            elif known is not None:
                matched[item] = known
            elif item in minor:
                matched[item] = None
            elif "*" in self._mapping:
                matched[item] = self._mapping["*"]
            else:
                unmatched.append(item)
        if unmatched:
            raise LabelFileError(
                f"{file.name} holds {some([repr(item) for item in unmatched], 20)}, which "
                f"{'matches' if len(unmatched) == 1 else 'match'} none of the classes "
                f"({', '.join(self._names)}).\n"
                f'Say what each is with --map "{unmatched[0]}=CLASS", '
                f'or leave it out with --map "{unmatched[0]}={SKIP}".'
            )
        return matched
