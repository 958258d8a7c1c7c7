---
fixes:
  - |
    A port that was deleted while it was being attached could leave a NIC in
    the guest, with no API to show or remove it. An attach now ends with one
    more request to Neutron. If its port is gone, nova removes the NIC and the
    API answers 404. Any other answer leaves the attach standing. The 404
    follows the usual ``instance.interface_attach.end`` notification, and
    becomes a timeout if the guest is very slow to release the NIC.

    As for any deleted port, the removal is not retried, and the port's
    database record, device metadata, PCI device and placement allocation stay
    with the instance. A delete that ends after the attach, and for which
    Neutron sends no event, still leaves its NIC. Detaching a port before
    deleting it remains the supported order.
