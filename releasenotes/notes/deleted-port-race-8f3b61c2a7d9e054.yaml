---
fixes:
  - |
    An interface attach now ends by asking Neutron for its port. If the port
    has been deleted by then, the attach fails, and the NIC is removed from the
    guest in the background. It could stay before, with no API to show it.
    The attach stands unless Neutron says that the port is gone.

    As for any deleted port, the removal is not retried, and the port's PCI
    device and placement allocation stay with the instance. Detaching a port
    before deleting it remains the supported order.
