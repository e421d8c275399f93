"""The command line: arguments in, a result out, and an exit status."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from mdpdsl import __version__
from mdpdsl.cli.terminal import prepare_streams
from mdpdsl.errors import MdpError

COMMANDS = (
    *("check", "solve", "evaluate", "chain", "formula", "explain", "trace"),
    *("simulate", "learn", "bandit", "draw", "sweep", "examples"),
)
INTERRUPTED = 130


class Commands(click.Group):
    """Each command is the module of its name, imported only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"mdpdsl.cli.commands.{cmd_name}"), cmd_name)  # type: ignore[no-any-return]

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except MdpError as error:
            click.echo(str(error), err=True)
            ctx.exit(1)
        except MemoryError:
            click.echo("error: this machine ran out of memory; try a smaller model", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python would try once more to flush, and complain, on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="mdpdsl %(version)s")
def program() -> None:
    """Solve, derive and learn Markov decision processes written in .mdp files.

    \b
    Example:
      mdpdsl examples two_state > two_state.mdp
      mdpdsl solve two_state.mdp
    """


def main() -> None:
    # Our matrices are too small to repay BLAS's threads, which spin when the cores are busy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports, syntax trees and reports make many objects and few cycles, so collect seldom,
    # and not at all on the way out.
    gc.set_threshold(5_000_000)
    atexit.register(gc.freeze)
    prepare_streams()
    program(prog_name="mdpdsl")
