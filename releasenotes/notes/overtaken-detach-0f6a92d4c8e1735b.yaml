---
fixes:
  - |
    With the libvirt driver, a hard reboot right after an interface detach no
    longer leaves the guest with the NIC of the detached port.
