---
fixes:
  - |
    An attach that fails because its port was deleted meanwhile now answers
    404 instead of 500.
