---
fixes:
  - |
    When a port is deleted in Neutron while it is being attached to an
    instance, the attach now fails, and the NIC is removed from the guest in
    the background. It could stay before, with no API to show it. Each attach
    makes one more request to Neutron for this, and stands unless Neutron says
    that the port is gone.

    As for any deleted port, the removal is not retried, and the port's PCI
    device and placement allocation stay with the instance. Detaching a port
    before deleting it remains the supported order.
