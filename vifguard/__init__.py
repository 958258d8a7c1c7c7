# SPDX-License-Identifier: Apache-2.0

"""Install, export and check the fix for Nova's zombie NICs."""

__version__ = '4.0.0'
