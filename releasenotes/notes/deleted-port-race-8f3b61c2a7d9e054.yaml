---
fixes:
  - |
    A port that is deleted while it is being attached no longer leaves a NIC in
    the guest, with no API to show or remove it. An attach now ends by asking
    Neutron for its port. If that is gone, the attach fails and the NIC is
    removed in the background. Any other answer leaves the attach standing.

    As for any deleted port, the removal is not retried, and the port's PCI
    device and placement allocation stay with the instance. Detaching a port
    before deleting it remains the supported order.
