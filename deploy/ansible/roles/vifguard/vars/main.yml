_vifguard_services: >-
  {{ ([vifguard_service] if vifguard_compute | bool else []) +
     (vifguard_controller_services if vifguard_controller | bool else []) }}
# A package may start a service through a script in /etc/init.d.
_vifguard_prefix: >-
  {{ vifguard_nova or
     (_vifguard_units.stdout | regex_findall('path=(\S+)/bin/nova-\S+ ')
      + ['/usr']) | first }}
_vifguard_target: >-
  {{ ['--nova', _vifguard_prefix] +
     (['--release', vifguard_release | string] if vifguard_release else []) }}
_vifguard_nova_has_venv: "{{ _vifguard_found.results[0].stat.exists }}"
_vifguard_venv: "{{ _vifguard_prefix if _vifguard_nova_has_venv else vifguard_own_venv }}"
# The host's own command, or nothing.
_vifguard_installed: >-
  {{ (_vifguard_found.results[1:] | selectattr('stat.exists')
      | map(attribute='item') | list + ['']) | first }}
_vifguard_status_args: >-
  {{ ['status', '--format', 'json'] + _vifguard_target +
     (vifguard_config_args if vifguard_compute | bool else []) }}
