---
fixes:
  - |
    An interface attach that fails after Neutron has bound the port, for example
    with a timeout, is now undone once Neutron answers again. A live migration
    that comes first is refused, and can be repeated within seconds.
