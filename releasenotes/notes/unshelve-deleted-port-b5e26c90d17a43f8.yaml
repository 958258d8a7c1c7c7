---
fixes:
  - |
    An instance can now be unshelved or evacuated after one of its ports was
    deleted in Neutron. A live migration that meets a deleted port while it is
    being scheduled no longer puts the instance in ``ERROR``.
