---
fixes:
  - |
    A port that was deleted in Neutron, but that nova still lists for the
    instance, can now be detached. Its placement allocation, if it had one,
    still stays with the instance.
