---
fixes:
  - |
    A live migration that meets a deleted port before scheduling is now
    refused, and no longer puts the instance in ERROR.
