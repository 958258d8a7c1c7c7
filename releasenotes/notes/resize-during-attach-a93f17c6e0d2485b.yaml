---
fixes:
  - |
    A resize or a cold migration that starts during a slow interface attach or
    detach no longer ends in ``ERROR`` when it is confirmed or reverted.
