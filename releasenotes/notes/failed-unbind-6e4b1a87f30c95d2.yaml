---
fixes:
  - |
    If Neutron fails to unbind the port during an interface detach, the compute
    service now tries again until it succeeds.
