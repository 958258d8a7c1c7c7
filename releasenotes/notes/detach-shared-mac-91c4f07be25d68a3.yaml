---
fixes:
  - |
    With the libvirt driver, an interface can now be detached from an instance
    that has another one with the same MAC address.
