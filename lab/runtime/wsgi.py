# SPDX-License-Identifier: Apache-2.0

"""Serve an OpenStack API: python -m lab.runtime.wsgi MODULE PORT."""

import gc
import importlib
import sys

from lab import settings


def main() -> None:
    module, port = sys.argv[1:]
    del sys.argv[1:]  # or oslo.config would parse them
    application = importlib.import_module(module).application
    # Only now: the application may have had eventlet patch the threads.
    wsgi = importlib.import_module('cheroot.wsgi')
    if module.startswith('nova'):
        lost_events = importlib.import_module('lab.runtime.lost_events')
        application = lost_events.wrap(application)
    if module.startswith('neutron') and settings.load().backend == 'ovs':
        importlib.import_module('lab.runtime.early_taps').allow()
    server = wsgi.Server(
        ('0.0.0.0', int(port)), application, numthreads=20,
        request_queue_size=128, timeout=120)
    if module.startswith('glance'):
        # Glance closes an upload's stream, and with it the connection.
        server.keep_alive_conn_limit = 0
    # Or a good part of each request goes on collecting the service's heap.
    gc.freeze()
    gc.set_threshold(50_000)
    server.safe_start()


if __name__ == '__main__':
    main()
