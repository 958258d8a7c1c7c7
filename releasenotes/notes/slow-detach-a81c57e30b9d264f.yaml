---
fixes:
  - |
    With the libvirt driver, an interface detach for which the guest was too slow
    is now finished later. A hard reboot before then keeps the interface.
