"""The tissue classes of a project."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from histoloop.errors import HistoloopError, some
from histoloop.files import PathLike
from histoloop.tables import TABLE_ENDINGS, Row, table_rows

log = logging.getLogger(__name__)

# In masks and maps: not labelled, or not mapped.
UNKNOWN = 255

# A shape holds a class's id or one of these marks. Unlike unlabelled tissue, an unsure or excluded
# area has been looked at. Neither is trained on, and an excluded one also leaves the map.
ERASED, UNSURE, EXCLUDED = -1, -2, -3
MARKS = {"unsure": UNSURE, "excluded": EXCLUDED}
# Another name for unsure. In a class list, it gives the colour of that mark in painted maps.
AVOID = "avoid"
# On import, the target that leaves shapes out.
SKIP = "skip"
# Names that no class can have, and what a mask's value of that name is to be imported as.
_RESERVED = {**{mark: mark for mark in MARKS}, "exclude": "excluded", SKIP: SKIP}

GLASS_NAME = "background"

# Reds and purples come last: they vanish on H&E.
_COLORS = (
    "#ffd400", "#00b050", "#0a6cff", "#00d5e0", "#ff7f0e", "#003f5c",
    "#a6e22e", "#8c564b", "#d62728", "#808000", "#9467bd", "#e377c2",
)  # fmt: skip
_GLASS_COLOR = "#c8c8c8"
_LONGEST_NAME = 200
# What a class list may call its columns, the preferred name first.
_NAME_COLUMNS = ("name", "class_name", "class", "label")
_VALUE_COLUMNS = ("value", "class_value", "mask_value", "pixel_value", "gt_code")
_COLOR_COLUMNS = ("color", "colour", "rgb")

type _Listed = tuple[Row, str, int | None, str]


@dataclass(frozen=True)
class TissueClass:
    """Labels refer to `id`, which never changes. Masks and maps hold `value`."""

    id: int
    value: int
    name: str
    color: str

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.color[1:])
        return red, green, blue


def name_key(name: str) -> str:
    """What two spellings of one name share, whatever their case and spacing."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def parse_classes(source: PathLike | Sequence[str]) -> tuple[list[TissueClass], str]:
    """The classes in a list of names, "a,b,c" or a table, and that file's avoid colour."""
    if isinstance(source, str) and not source.lower().endswith(TABLE_ENDINGS):
        source = source.split(",")
    classes: list[TissueClass] = []
    avoid_color = ""
    if isinstance(source, str) or not isinstance(source, Sequence):
        for row, name, value, color in _less_marks(_listed(Path(source).expanduser())):
            try:
                if name_key(name) == AVOID:
                    avoid_color = hex_color(color)
                else:
                    classes.append(new_class(classes, name, value, color))
            except HistoloopError as error:
                raise row.error(str(error)) from None
    else:
        for name in filter(str.strip, source):
            classes.append(new_class(classes, name))
    if len(classes) < 2:
        raise HistoloopError(
            'A project needs at least two classes.\nSeparate them with commas: "background,tumor".'
        )
    return classes, avoid_color


def changed_class(
    classes: Sequence[TissueClass], id: int, name: str | None, color: str | None
) -> TissueClass:
    """One of `classes` under another name or colour."""
    old, others = next(c for c in classes if c.id == id), [c for c in classes if c.id != id]
    new = new_class(others, old.name if name is None else name, old.value, color or old.color)
    return replace(new, id=id)


def new_class(
    others: Sequence[TissueClass], name: str, value: int | None = None, color: str | None = None
) -> TissueClass:
    """A class that can stand beside `others`, with the next free value and color by default."""
    name = " ".join(name.split())
    controls = any(unicodedata.category(c) in ("Cc", "Cs") for c in name)  # XML cannot hold them.
    if controls or name_key(name) in ("", *_RESERVED, AVOID, "*"):
        raise HistoloopError(f"A class cannot be called {name!r}.\nChoose another name.")
    if len(name) > _LONGEST_NAME:
        raise HistoloopError(f"A class's name has over {_LONGEST_NAME} characters.\nShorten it.")
    if any(name_key(other.name) == name_key(name) for other in others):
        raise HistoloopError(f"There are two classes called {name!r}.\nRename one.")
    free = [v for v in range(UNKNOWN) if all(other.value != v for other in others)]
    value = next(iter(free), UNKNOWN) if value is None else value
    if value not in free:
        raise HistoloopError(
            f"The class {name!r} cannot have the value {value}.\n"
            "Give each class its own value from 0 to 254; 255 means not labelled."
        )
    if not color:
        color = _GLASS_COLOR if name_key(name) == GLASS_NAME else _free_color(others)
    return TissueClass(len(others) + 1, value, name, hex_color(color))


def _free_color(others: Sequence[TissueClass]) -> str:
    """The first that is plainly unlike those in use, or else the least like them."""

    def distance(color: str) -> float:
        return min([100, *(math.dist(bytes.fromhex(color[1:]), other.rgb) for other in others)])

    return max(_COLORS, key=distance)


def _less_marks(listed: Sequence[_Listed]) -> list[_Listed]:
    """A data set's table of mask values may have some that are no tissue."""
    meanings = _RESERVED
    if any(name_key(name) == "exclude" for _, name, _, _ in listed):  # As BCSS's table has.
        meanings = meanings | {name_key("outside_roi"): SKIP}
    kept = []
    for row, name, value, color in listed:
        if value is None or not (meaning := meanings.get(name_key(name))):
            kept.append((row, name, value, color))
        else:
            log.info(
                "%s: %s is not a class. Import masks that hold it with --map %d=%s.",
                *(row.place, name, value, meaning),
            )
    return kept


def _listed(path: Path) -> list[_Listed]:
    """Each row of a class list, with its name, value and color."""
    rows = list(table_rows(path, _NAME_COLUMNS))
    found = list(dict.fromkeys(column for row in rows for column in row.cells))
    name, value, color = read = [
        next((column for column in columns if column in found), columns[0])
        for columns in (_NAME_COLUMNS, _VALUE_COLUMNS, _COLOR_COLUMNS)
    ]
    if others := [column for column in found if column not in read]:
        log.warning(
            "%s has columns that are not read: %s. Those that are: name, value, color.",
            *(path.name, some(others)),
        )
    return [(row, row[name], _value(row, value), row[color]) for row in rows]


def _value(row: Row, column: str) -> int | None:
    value = row.number(column)
    if value is not None and not value.is_integer():
        raise row.error(f"{column} is {row[column]!r}.\nWrite a whole number from 0 to 254.")
    return None if value is None else int(value)


def hex_color(color: str) -> str:
    from PIL import ImageColor

    try:
        spelt = f"#{color}" if re.fullmatch("[0-9a-fA-F]{6}", color) else color.replace(" ", "")
        if triple := re.fullmatch(r"[(\[]?(\d+)[,; ]+(\d+)[,; ]+(\d+)[)\]]?", color):
            spelt = f"rgb({','.join(triple.groups())})"
        rgb = ImageColor.getrgb(spelt)
        return "#" + bytes(rgb[:3]).hex()
    except ValueError:
        raise HistoloopError(f"{color!r} is not a color.\nWrite it like #ff8800.") from None
