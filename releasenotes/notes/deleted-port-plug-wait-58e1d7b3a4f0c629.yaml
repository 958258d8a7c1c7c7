---
fixes:
  - |
    A build or a move no longer waits for the ``network-vif-plugged`` event of
    a port that has been deleted, and then fails. It goes on without the port.
