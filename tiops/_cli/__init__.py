"""The command line."""

import argparse
from collections.abc import Sequence

from tiops._cli import cache, check, info, sweep
from tiops._errors import DeviceError


def main(arguments: Sequence[str] | None = None, *, isolated: bool = False) -> int:
    """If `isolated`, a command may spawn a process for work that can abort, which imports the main module again."""
    parser = argparse.ArgumentParser(prog="python -m tiops", description="Inspect and check tiops on this machine.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in info, check, sweep, cache:
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(module.__name__.rpartition(".")[2], help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run, parser=command, isolated=isolated)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except DeviceError as error:
        options.parser.exit(2, f"{error}\n")
        raise
    except KeyboardInterrupt:
        return 130
