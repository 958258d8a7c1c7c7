# SPDX-License-Identifier: Apache-2.0

import sys

from vifguard import cli

sys.exit(cli.main())
