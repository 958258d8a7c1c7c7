---
fixes:
  - |
    An instance can now be unshelved after one of its ports was deleted while
    it was offloaded.
