"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from histoloop.errors import HistoloopError

ProjectFolder = Annotated[Path, Argument(metavar="PROJECT", help="The project's folder.")]
SlideScale = Annotated[
    float | None,
    Option(metavar="X", help="µm per pixel of slides whose file has none, or an implausible one."),
]
Device = Annotated[
    str | None, Option(metavar="D", help="Where networks run: auto, cpu, cuda, cuda:N or mps.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on a Dask scheduler's workers: tcp://HOST:PORT."),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Count = Annotated[
    int | None, Option("-n", metavar="N", help="Regions in a round: 8, or 4 if they are graded.")
]
Minutes = Annotated[
    float | None,
    Option(metavar="N", help="Spend up to this long on a final pass, or on a network."),
]
Reader = Annotated[str, Option(metavar="NAME", help="Whose work it is.")]
SlideName = Annotated[
    str | None, Option(metavar="NAME", help="The slide, if the file is not named after it.")
]
Truth = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Masks or annotations. By default, the test slides' labels."),
]
Round = Annotated[
    int | None, Option(metavar="N", help="Use this round, and not the latest.", show_default=False)
]
Formats = Annotated[
    list[str] | None,
    Option(
        "--format",
        metavar="F",
        help="ome-tiff, png, geojson, asap, aperio, dsa or, for maps, probabilities. Repeatable.",
    ),
]
RegionFormats = Annotated[
    list[str] | None,
    Option("--format", metavar="F", help="For --out: geojson, asap, aperio or dsa. Repeatable."),
]
Mappings = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="FROM=TO",
        help="Read a file's name, value or #colour as a class, 'skip' or 'hole'. FROM may be '*'.",
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files that histoloop did not write, or that changed.")
]
RegionsOut = Annotated[
    Path | None, Option(metavar="DIR", help="Also write the regions as files for a viewer.")
]
OnlySplit = Annotated[str | None, Option(metavar="train|test", help="Only these slides.")]
SmallestIsland = Annotated[
    float, Option(metavar="UM2", help="Remove pieces of a class under this many µm².")
]
SmallestHole = Annotated[
    float, Option(metavar="UM2", help="Fill enclosed glass under this many µm².")
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]


def parse_mappings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise HistoloopError(f'--map {pair} has no "=".\nWrite it like --map "Tumour=tumor".')
    return {source: target for source, _, target in (p.rpartition("=") for p in pairs or ())}
