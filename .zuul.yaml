# Neither job has ever run under Zuul.
- job:
    name: vifguard-tempest-master
    parent: devstack-tempest
    description: |
      Give Nova's master the fix alone under DevStack, then delete ports from
      its servers and run tempest's own interface tests.
    override-checkout: master
    vars:
      devstack_plugins:
        vifguard: "https://{{ zuul.project.canonical_name }}"
      devstack_localrc:
        TEMPEST_RUN_VALIDATION: true
      tox_envlist: all
      tempest_test_regex: '^vifguard_tempest_plugin\.|\.test_attach_interfaces\.'

- job:
    name: vifguard-tempest
    parent: vifguard-tempest-master
    description: The same tests, with a full install on Nova 34.
    override-checkout: stable/2026.2
    vars:
      devstack_localrc:
        VIFGUARD_STABLE: false

- project:
    check:
      jobs:
        - vifguard-tempest
        - vifguard-tempest-master
