"""Matching the class names and values in a file to the project's classes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from histoloop.errors import HistoloopError, LabelFileError, some
from histoloop.labels.classes import MARKS, SKIP, TissueClass, name_key


class Matcher:
    """Gives each name or mask value a class id or a mark; None means that it is left out.

    `merges` says what classes that were merged away now read as. `mapping` is the user's
    FROM=TO, where FROM may be `*` for everything that matches nothing else.
    """

    def __init__(
        self, classes: Sequence[TissueClass], merges: Mapping[int, int], mapping: Mapping[str, str]
    ) -> None:
        self._names = [c.name for c in classes if c.id not in merges]
        self._by_value = {c.value: merges.get(c.id, c.id) for c in classes}
        self._by_name = {name_key(c.name): self._by_value[c.value] for c in classes} | MARKS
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

    def match(self, found: Iterable[str | int], file: Path) -> dict[str | int, int | None]:
        matched: dict[str | int, int | None] = {}
        unmatched = []
        for item in dict.fromkeys(found):
            key = name_key(str(item))
            known = self._by_value.get(item) if isinstance(item, int) else self._by_name.get(key)
            if key in self._mapping:
                matched[item] = self._mapping[key]
            elif known is not None:
                matched[item] = known
            elif "*" in self._mapping:
                matched[item] = self._mapping["*"]
            else:
                unmatched.append(item)
        if unmatched:
            raise LabelFileError(
                f"{file.name} holds {some([repr(item) for item in unmatched], 20)}, which "
                f"{'matches' if len(unmatched) == 1 else 'match'} none of the classes "
                f"({', '.join(self._names)}).\n"
                f'Say what each is, as in --map "{unmatched[0]}={self._names[-1]}", '
                f'or leave it out with --map "{unmatched[0]}={SKIP}".'
            )
        return matched
