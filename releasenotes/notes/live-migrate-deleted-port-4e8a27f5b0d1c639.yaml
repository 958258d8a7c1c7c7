---
fixes:
  - |
    A live migration that finds a port deleted when it is about to bind it on
    the destination is now refused, and no longer puts the instance in ERROR.
