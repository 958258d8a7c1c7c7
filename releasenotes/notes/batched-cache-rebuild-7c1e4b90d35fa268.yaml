---
other:
  - |
    Rebuilding an instance's network info cache now takes five requests to
    Neutron for up to 50 ports and subnets, where it took five for each port.
    Attaching or detaching an interface is therefore faster, most of all on
    an instance that has many. The content of the cache is unchanged.
