---
fixes:
  - |
    A port that was deleted while it was being attached could leave a NIC in
    the guest, with no API to show or remove it. An attach now ends with one
    more request to Neutron. If its port is gone, the API answers 404, after
    the usual ``instance.interface_attach.end`` notification, and nova detaches
    the NIC in the background. Any other answer leaves the attach standing.

    As for any deleted port, the removal is not retried, and the port's PCI
    device and placement allocation stay with the instance. A delete just after
    the attach can still leave its NIC. Detaching a port before deleting it
    remains the supported order.

    If the delete comes during the hot-plug itself and the guest then refuses
    to release the NIC, it cannot be detached. A hard reboot removes it.
