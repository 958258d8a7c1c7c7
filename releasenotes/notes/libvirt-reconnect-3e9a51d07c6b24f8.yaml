---
fixes:
  - |
    With native threads, nova-compute no longer hangs for good if the libvirt
    daemon dies while the service is checking its connection.
