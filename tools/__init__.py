# SPDX-License-Identifier: Apache-2.0

"""What ./run and tox call. None of it is installed."""
