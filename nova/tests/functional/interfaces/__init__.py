# SPDX-License-Identifier: Apache-2.0

# First, so that eventlet patches the threads before oslo.context is loaded.
# Writes to the database are lost otherwise.
import nova.test  # noqa: F401
