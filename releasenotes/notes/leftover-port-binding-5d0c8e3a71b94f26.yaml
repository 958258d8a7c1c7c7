---
fixes:
  - |
    An inactive port binding that an earlier move left on a host no longer
    blocks live migrations to that host. The conductor replaces it, unless
    that move is still running. See `bug 1979072
    <https://bugs.launchpad.net/nova/+bug/1979072>`_.
