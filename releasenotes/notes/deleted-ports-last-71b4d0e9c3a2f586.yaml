---
fixes:
  - |
    ``network-vif-deleted`` events are now handled at the end of their batch,
    so a guest that is slow to release a NIC no longer delays events such as
    ``network-vif-plugged``. Only a ``network-changed`` event for an instance
    with a deleted port waits for the batch's deletes. An error in removing a
    NIC no longer drops the rest of the batch.
