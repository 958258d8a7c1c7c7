# SPDX-License-Identifier: Apache-2.0

"""The vifguard command."""

import sys
import typing as ty

from cliff import app
from cliff import command
from cliff import commandmanager

import vifguard
from vifguard import errors


class App(app.App):
    """Run a command from the entry point group vifguard.commands.

    cliff prints a failure as its message alone and exits 1, unless --debug
    is given. A command may return an exit status of its own.
    """

    def __init__(self) -> None:
        super().__init__(
            description=vifguard.__doc__,
            version=vifguard.__version__,
            command_manager=commandmanager.CommandManager('vifguard.commands'),
            deferred_help=True)

    def interact(self) -> None:
        # cliff would open a shell, and a script would hang in it.
        self.parser.error('name a command; --help lists them')

    def clean_up(
        self, cmd: command.Command, result: int,
        err: ty.Optional[BaseException],
    ) -> None:
        if err and isinstance(err.__cause__, SystemExit):
            # Older releases of cliff wrap a usage error, and would exit 1.
            raise err.__cause__
        expected = (errors.Error, OSError, KeyboardInterrupt, SystemExit)
        if err and not isinstance(err, expected) and not self.options.debug:
            self.LOG.error(
                'That %s was unexpected; --debug shows where it came from.',
                type(err).__name__)


def main(argv: ty.Optional[ty.List[str]] = None) -> int:
    return App().run(sys.argv[1:] if argv is None else argv)
