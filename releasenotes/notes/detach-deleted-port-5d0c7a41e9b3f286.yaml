---
fixes:
  - |
    Detaching an interface whose port has been deleted in Neutron no longer
    fails after the NIC has been removed from the guest, which left the port
    in the instance's network info cache and its ``virtual_interfaces`` row
    in the database. Its PCI device, if it had one, is now released too. Its
    allocation in placement still stays until the instance is deleted.
