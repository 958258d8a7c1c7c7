---
fixes:
  - |
    Detaching an interface whose port has been deleted in Neutron no longer
    fails after the NIC has been removed from the guest, which left the port
    in the instance's network info cache and its ``virtual_interfaces`` row
    in the database. The port's allocation in placement, if it had one, still
    stays until the instance is deleted.
