---
fixes:
  - |
    Deleting a server, a detach, and a failed boot or attach no longer unbind
    or delete a port that has gone to another server. Of two concurrent
    attaches of one port, the later now fails with HTTP 409.
