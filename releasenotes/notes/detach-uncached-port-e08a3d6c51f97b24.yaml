---
fixes:
  - |
    An interface can now be detached when Neutron has its port bound for the
    instance, but the network info cache has lost it. Such a port is unbound and
    never deleted.
