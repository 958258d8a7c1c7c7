---
fixes:
  - |
    When a live migration on shared storage fails, the destination now frees
    the VFs and other PCI devices that it had claimed. Both hosts need the fix.
