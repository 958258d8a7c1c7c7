---
fixes:
  - |
    An attach by port that fails because the port was deleted meanwhile now
    answers 404 instead of 500.
