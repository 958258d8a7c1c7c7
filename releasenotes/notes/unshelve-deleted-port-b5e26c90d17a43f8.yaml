---
fixes:
  - |
    An instance can now be unshelved or evacuated after one of its ports was
    deleted while it was offloaded, or while its host was down. A live
    migration that meets a deleted port leaves the instance active.
