"""All the commands. They reach the API through `histoloop.X`, which imports it only when used."""

from typing import Annotated

from typer import Exit, Option, Typer

import histoloop
from histoloop.cli import (
    loop_commands,
    measure_command,
    result_commands,
    sharing_commands,
    slide_commands,
)

app = Typer(
    help="Segment pathology slides into tissue classes from very few labels.\n\n"
    "After init, serve opens the workbench. Or repeat suggest, import and train, then segment. "
    "To see it work, run demo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its tables cut long options short.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (slide_commands, loop_commands, result_commands, measure_command, sharing_commands):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"histoloop {histoloop.__version__}")
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
