---
fixes:
  - |
    A port that was deleted in Neutron, but is still in the instance's info
    cache, can now be detached. Its placement allocation, if it had one, still
    stays with the instance.
