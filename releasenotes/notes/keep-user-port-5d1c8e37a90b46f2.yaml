---
fixes:
  - |
    A port that a user created is no longer deleted with its server, or by a
    detach, when the network info cache has lost it or does not have it yet.
    If Nova cannot tell who created such a port, it only unbinds it, and the
    project may have to delete it.
