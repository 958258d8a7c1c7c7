---
fixes:
  - |
    A guest that is slow to release a deleted port's NIC, or an error in
    removing it, no longer delays or drops the other external events of the
    same batch.
