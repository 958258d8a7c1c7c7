---
fixes:
  - |
    When an interface attach fails because Neutron cannot bind the port, the port
    is now freed. It used to stay with the instance, whose next hard reboot then
    failed.
