---
fixes:
  - |
    With the libvirt driver, a deleted OVS or OVN port's NIC is now removed
    even if a refresh of the info cache came before the port's
    ``network-vif-deleted`` event.
