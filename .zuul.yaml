- job:
    name: vifguard-tempest
    parent: devstack-tempest
    description: |
      Patch Nova with vifguard under DevStack, then delete ports from its
      servers and run tempest's own interface tests.
    # Nova 34. vifguard refuses a release that it does not know.
    override-checkout: stable/2026.2
    vars:
      devstack_plugins:
        vifguard: "https://{{ zuul.project.canonical_name }}"
      devstack_localrc:
        TEMPEST_RUN_VALIDATION: true
      tox_envlist: all
      tempest_test_regex: '^vifguard_tempest_plugin\.|\.test_attach_interfaces\.'

- project:
    check:
      jobs:
        - vifguard-tempest
