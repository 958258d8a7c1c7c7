---
fixes:
  - |
    Reverting a resize no longer ends in ``ERROR`` if a port with a guaranteed
    bandwidth or packet rate was deleted or detached since the resize began.
