---
other:
  - |
    Rebuilding an instance's network info cache now takes five requests to
    Neutron for up to 50 ports and subnets, where it took five for each port.
    Attaching or detaching an interface is therefore faster on an instance
    that has several. The content of the cache is unchanged.
