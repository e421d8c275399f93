"""The command line: arguments in, a result out, and an exit status."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module

import click

from mdpdsl import __version__
from mdpdsl.cli.terminal import abandon_output, prepare_streams, tell
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Interface, worded_for

GROUPS = {
    "Start": ("play", "examples", "check"),
    "Solve": ("solve", "evaluate", "sweep", "chain"),
    "Teach": ("formula", "explain", "trace", "mark"),
    "Learn from samples": ("simulate", "learn", "approximate", "bandit"),
    "Export": ("draw", "convert"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
INTERRUPTED = 130


def _command(name: str) -> click.Command:
    return getattr(import_module(f"mdpdsl.cli.commands.{name}"), name)  # type: ignore[no-any-return]


def _summary(name: str) -> str:
    return _command(name).get_short_help_str(limit=sys.maxsize)


class Commands(click.Group):
    """Each command is the module of its name, imported only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Click would give one long list, and cut each summary short."""
        widest = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(widest), _summary(name)) for name in names])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Click would silently keep the last of an option's values."""
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            own = click.Context(command, ctx, name)
            given = command.make_parser(own).parse_args(list(words))[2]
            for option in given:
                takes_one = isinstance(option, click.Option) and not option.is_flag
                if takes_one and not option.multiple and given.count(option) > 1:
                    message = f"{option.opts[0]} takes one value, but is given more than once"
                    raise click.UsageError(message, own)
        return name, command, words

    def invoke(self, ctx: click.Context) -> None:
        try:
            with worded_for(Interface.COMMAND_LINE):
                super().invoke(ctx)
        except MdpError as error:
            tell(str(error))
            ctx.exit(1)
        except MemoryError:
            tell("error: this machine ran out of memory; try a smaller model")
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            abandon_output(sys.stdout)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="mdpdsl %(version)s")
def program() -> None:
    """Solve, derive and learn Markov decision processes written in .mdp files.

    \b
    Example:
      mdpdsl play
      mdpdsl solve two_state
      mdpdsl examples two_state --output mine.mdp
    """


def main() -> None:
    # Our matrices are too small to repay BLAS's threads, which spin when the cores are busy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports, syntax trees and reports make many objects and few cycles, so collect seldom,
    # and not at all on the way out.
    gc.set_threshold(5_000_000)
    atexit.register(gc.freeze)
    # Python sees Ctrl-C only between its own steps, and a library's step can take hours.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    prepare_streams()
    try:
        program(prog_name="mdpdsl")
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        tell(f"error: {error.filename or 'input or output failed'}: {reason}")
        abandon_output(sys.stdout)
        sys.exit(1)
