---
fixes:
  - |
    With the libvirt driver, a deleted OVS or OVN port's NIC is now removed
    even if a refresh of the info cache came before the port's
    ``network-vif-deleted`` event. The port is unplugged only from the bridge
    that ``[neutron] ovs_bridge`` names; on any other bridge its OVS port
    stays, as before.
