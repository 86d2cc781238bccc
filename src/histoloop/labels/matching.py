"""Matching the class names and values in a file to the project's classes."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from histoloop.errors import HistoloopError, LabelFileError, some
from histoloop.labels.classes import AVOID, ERASED, MARKS, SKIP, UNSURE, TissueClass, name_key

# What may say a shape's class, likeliest first: its own text, say, then its layer's name.
type Names = tuple[str, ...]
type _Items = tuple[str | int, ...]

# QuPath's class for frames. A name that ends in * is left out of its own training too.
FRAME = "Region*"
# Shapes of this name, or mapped to it, are cut out of the others. They have the meaning ERASED.
HOLE = "hole"

# In grey levels. Colour management in a paint program moves a colour about this far.
_COLOR_TOLERANCE = 24
# What viewers draw in until someone chooses. As a file's only colour, it says nothing of a class.
_VIEWERS_COLORS = {"#00ff00", "#ffff00", "#f4fa58", "#64fe2e", "#000000"}


class Matcher:
    """Gives each name, mask value or #rrggbb a class id or a mark; None means that it is left out.

    `merges` says what classes that were merged away now read as. `mapping` is the user's
    FROM=TO, where FROM may be `*` for everything that matches nothing else. `read_as` has what
    it has matched so far.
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
        self._in_files: dict[str, int | None] = {HOLE: ERASED, **self._by_name}
        self._in_files |= {name_key(FRAME): None, SKIP: None}
        self._mapping = {name_key(str(source)): self._target(to) for source, to in mapping.items()}
        self.read_as: dict[str, int | None] = {}

    def _target(self, name: str) -> int | None:
        key = name_key(name)
        return self._in_files[key] if key in self._in_files else self.meaning(name)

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
        """A mask's values or colours. Those in `minor` are left out if they match nothing."""
        items = list(found)
        strays = {item: None for item in items if item in minor and not self._known((item,), True)}
        matched = self._match([(item,) for item in items if item not in strays], file, True)
        return {item: None if m == ERASED else m for (item,), m in matched.items()} | strays

    def match_names(self, found: Iterable[Names], file: Path) -> dict[_Items, int | None]:
        """Of each shape's names, the first that is mapped or known decides."""
        distinct = dict.fromkeys(found)
        colors = {name for names in distinct for name in names if name.startswith("#")}
        return self._match(distinct, file, len(colors) > 1 or not colors <= _VIEWERS_COLORS)

    def _match(
        self, found: Iterable[_Items], file: Path, by_color: bool
    ) -> dict[_Items, int | None]:
        matched: dict[_Items, int | None] = {}
        unmatched = []
        for items in dict.fromkeys(found):
            if known := self._known(items, by_color):
                matched[items] = self.read_as[str(known[0])] = known[1]
            elif "*" in self._mapping:
                matched[items] = self.read_as[" / ".join(map(str, items))] = self._mapping["*"]
            else:
                unmatched.append(items)
        if unmatched:
            raise self._no_match(unmatched, file)
        return matched

    def _known(self, items: _Items, by_color: bool) -> tuple[str | int, int | None] | None:
        """The item that decides, and its meaning."""
        for item in items:
            if (key := name_key(str(item))) in self._mapping:
                return item, self._mapping[key]
            if isinstance(item, str) and key in self._in_files:
                return item, self._in_files[key]
            if isinstance(item, int) and item in self._by_value:
                return item, self._by_value[item]
        colored = ((item, self.by_color(name_key(str(item)))) for item in items if by_color)
        return next((pair for pair in colored if pair[1] is not None), None)

    def _no_match(self, unmatched: Sequence[_Items], file: Path) -> LabelFileError:
        listed = [" or ".join(repr(name)[:80] for name in names) for names in unmatched]
        uses = Counter(name for names in unmatched for name in names)
        telling = str(min(unmatched[0], key=uses.__getitem__))[:200]
        return LabelFileError(
            f"{file.name} holds {some(listed, 20)}, which "
            f"{'matches' if len(unmatched) == 1 else 'match'} none of the classes "
            f"({', '.join(self._names)}).\n"
            f'Say what each is with --map "{telling}=CLASS", '
            f'or leave it out with --map "{telling}={SKIP}".'
        )
