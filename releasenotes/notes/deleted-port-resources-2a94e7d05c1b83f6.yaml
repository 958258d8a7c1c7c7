---
fixes:
  - |
    When a port is deleted in Neutron while it is attached to an instance, or
    is being attached, its minimum bandwidth and packet rate allocations in
    placement and its PCI device are now released. They used to stay in use
    until the instance was deleted.
