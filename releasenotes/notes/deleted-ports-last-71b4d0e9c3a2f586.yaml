---
fixes:
  - |
    A guest that is slow to release a deleted port's NIC no longer delays other
    kinds of external event in the same batch, and an error in removing the NIC
    no longer drops the rest of the batch.
