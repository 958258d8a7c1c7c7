# SPDX-License-Identifier: Apache-2.0

"""The error that a command reports to its user."""


class Error(Exception):
    """A failure shown as its message alone, with exit status 1.

    The message names the cause and, where there is one, the remedy.
    """
