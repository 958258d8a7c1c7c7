---
fixes:
  - |
    Deleting a port in Neutron while it is being attached to an instance no
    longer leaves the guest with a NIC that no API shows or can remove. The
    attach request now fails with ``404 Not Found``, and the NIC is removed.

    Deleting a port that is already attached now also removes its
    ``virtual_interfaces`` row and its device metadata. If the guest refuses
    to release the NIC, or the instance is suspended, rescued or busy, the
    compute service tries again until it succeeds. Detaching a port before
    deleting it remains the supported order.
upgrade:
  - |
    With the libvirt driver, the compute service now keeps a small file for
    each plugged VIF under ``$state_path/vifs``. It creates them when it
    starts, so no action is needed. Each interface attach makes one more
    request to Neutron.
