# present patches Nova, and absent takes the patch out.
vifguard_state: present
# The wheel's path on the machine that runs Ansible. Without one, the role uses
# the vifguard that the host has, such as the .deb's.
vifguard_wheel: ""
# true installs the fix alone, and false makes a full install. With neither, a
# host keeps the part that it has, and an unpatched host gets the fix alone.
vifguard_stable: ""
# On a full install, hold the sweep before the restart, so that it only reports.
# resume.yml ends the hold.
vifguard_log_only: false

# Nova's virtualenv, or /usr for a package. By default, the one from which the
# services start: OpenStack-Ansible makes a new one for each upgrade.
vifguard_nova: ""
# Nova's major version, for a fork that states a wrong one.
vifguard_release: ""
# Where the wheel goes when Nova has no virtualenv.
vifguard_own_venv: /opt/vifguard
# nova-compute's --config-file and --config-dir, if they are not the usual ones.
vifguard_config_args: []

# What the host is. vifguard.yml sets these from the inventory's groups.
vifguard_compute: true
vifguard_controller: false
vifguard_service: nova-compute
vifguard_controller_services: [nova-conductor, nova-api]
vifguard_systemctl: /usr/bin/systemctl
# How long a restarted service must run before it is judged.
vifguard_settle_seconds: 60
# How much longer a compute host may take to finish a sweep.
vifguard_sweep_seconds: 600
