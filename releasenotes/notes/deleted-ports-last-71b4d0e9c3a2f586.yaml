---
fixes:
  - |
    A guest that is slow to release a deleted port's NIC no longer delays other
    kinds of external event in the same batch, but for its own
    ``network-changed``. An error in removing the NIC no longer drops the rest
    of the batch.
