---
fixes:
  - |
    Deleting a port in Neutron while it is being attached to an instance no
    longer leaves the guest with a NIC that no API shows or can remove. The
    attach request now fails with ``404 Not Found``, and the NIC is removed.
    Each attach makes one more request to Neutron for this. Detaching a port
    before deleting it remains the supported order.
