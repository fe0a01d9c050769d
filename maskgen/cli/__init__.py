"""The `maskgen` command. Each subcommand is a module here, imported only when it is run."""

import atexit
import gc
import importlib
import sys
from typing import Any

import click

from maskgen import __version__
from maskgen.errors import MaskgenError, SettingsError, is_out_of_memory

_COMMANDS = {
    "apply": "Mask photos, folders, archives or record files.",
    "preview": "Draw one face under a grid of templates or settings.",
    "templates": "See the gallery, or add your own mask.",
    "make-pairs": "Make a 10-fold pair list from one folder per person.",
    "build-mlfw": "Build an MLFW-style benchmark from a pair list.",
    "eval-pairs": "Score models by 10-fold verification.",
    "export": "Write a benchmark as an insightface .bin.",
    "train": "Train a CBAM-ResNet50 or a variant.",
    "study": "Run the cropping and attention study.",
    "cam": "Draw where a model looks.",
}


class _WrongUsage(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return importlib.import_module(f"maskgen.cli.{cmd_name.replace('-', '_')}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MaskgenError as error:
            kind = _WrongUsage if isinstance(error, SettingsError) else click.ClickException
            raise kind(click.format_filename(str(error))) from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(
                "out of memory: allow more, or use fewer --jobs, a smaller batch or smaller inputs"
            ) from error


def _end_quickly() -> None:
    """Spare the last search for garbage, unless Triton would then list its objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="maskgen")
def main() -> None:
    """Put realistic masks on face photos, build benchmarks and score face recognisers."""
    atexit.register(_end_quickly)
