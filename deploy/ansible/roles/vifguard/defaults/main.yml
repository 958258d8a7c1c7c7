# present patches Nova, and absent rolls back.
vifguard_state: present
# The wheel's path on the machine that runs Ansible.
vifguard_wheel: ""
# Install only the stable part.
vifguard_stable: false

# Nova's virtualenv, or /usr for a package. By default, the one from which the
# service starts: OpenStack-Ansible makes a new one for each upgrade.
vifguard_nova: ""
# Nova's major version, for a fork that states a wrong one.
vifguard_release: ""
# Where vifguard goes when Nova has no virtualenv.
vifguard_own_venv: /opt/vifguard
# nova-compute's --config-file and --config-dir, if they are not the usual ones.
vifguard_config_args: []

vifguard_service: nova-compute
vifguard_systemctl: /usr/bin/systemctl
# How long a restarted service must run before it is judged.
vifguard_settle_seconds: 60
