---
features:
  - |
    The compute service now writes what its clean-up of deleted ports is waiting
    for to ``$state_path/vifs/<host>/status.json``. Each NIC that it removes shows
    as a ``detach_interface`` action of the instance, and sends the
    ``instance.interface_detach`` notifications.
