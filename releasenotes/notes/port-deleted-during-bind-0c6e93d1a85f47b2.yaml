---
fixes:
  - |
    An attach by port that fails because the port was deleted meanwhile now
    answers 404 instead of 500. As before, a PCI device or placement allocation
    that the attach had claimed by then stays with the instance.
