---
fixes:
  - |
    A migration, an evacuation or an unshelve no longer fails when a port is
    deleted in Neutron just as it is being bound to the new host.
