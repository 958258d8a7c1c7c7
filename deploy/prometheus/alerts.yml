groups:
  - name: vifguard
    rules:
      - alert: VifguardNotPatched
        expr: vifguard_patched == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nova lacks this version's fix
          description: >-
            Run vifguard status on the host. An upgrade of Nova drops the fix.

      # A new image or virtualenv gets the default install unless told --full.
      - alert: VifguardCollectorLost
        expr: >-
          vifguard_patched{part="stable"} == 1 and ignoring (part)
          max_over_time(vifguard_patched{part="full"}[1d]) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A host that had a full install now has the fix alone
          description: >-
            Unless that is intended, run vifguard apply --full on the host, and
            restart nova-compute.

      - alert: VifguardRestartNeeded
        expr: vifguard_restart_needed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: nova-compute is not running the files on disk
          description: Restart nova-compute.

      - alert: VifguardServiceDown
        expr: vifguard_service_up == 0 unless vifguard_restart_needed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: nova-compute is down, or runs without the fix
          description: Run vifguard status --running on the host.

      - record: vifguard:missing_ports
        expr: sum without (cause) (vifguard_pending_ports{cause=~"unproven|limit|operator-hold|log-only"})

      # A restore may cost each host only a port or two, so add up the fleet.
      - alert: VifguardMassLoss
        expr: >-
          vifguard_pending_ports{cause="limit"} > 0 or
          sum(vifguard:missing_ports - vifguard:missing_ports offset 1h > 0) >= 5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Many ports went missing from Neutron at once
          description: >-
            If Neutron lost data, hold the sweep on every host and restore the
            ports. If not, approve them: see vifguard pending.

      - alert: VifguardUntaggedPort
        expr: >-
          vifguard_untagged_ports > 0 or
          vifguard_audit_findings{problem="ovs-untagged"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A NIC with no VLAN receives other projects' traffic
          description: Run vifguard audit --delete on the host.

      - alert: VifguardApprovalNeeded
        expr: vifguard_pending_ports{cause="unproven"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Neutron lacks a port, and nothing proves that it was deleted
          description: >-
            Run vifguard pending on the host. Restore the port, or run vifguard
            sweep --approve PORT.

      - alert: VifguardGuestKeepsNic
        expr: vifguard_pending_oldest_seconds{cause="guest-refused"} > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A guest will not release the NIC of a deleted port
          description: Run vifguard pending on the host, and hard reboot the server.

      - alert: VifguardCleanUpStuck
        expr: vifguard_pending_oldest_seconds{cause!~"unproven|limit|operator-hold|log-only|guest-refused|server-state"} > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A deleted port has waited over an hour for its clean-up
          description: Run vifguard pending on the host.

      - alert: VifguardSweepFailing
        expr: vifguard_sweep_overdue == 1 or vifguard_sweep_success == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The sweep fails, or the collector has stopped
          description: Run vifguard status on the host.

      - alert: VifguardSweepLeftOnHold
        expr: vifguard_sweep_held == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: The sweep has been held for a day
          description: Run vifguard sweep --resume when Neutron is complete.

      - alert: VifguardMetricsStale
        expr: time() - vifguard_status_timestamp_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: vifguard's metrics are out of date
          description: >-
            Run systemctl status vifguard-metrics.service on the host.

      - alert: VifguardAuditFindings
        expr: vifguard_audit_findings{problem!="ovs-untagged"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The audit found a problem
          description: Run vifguard audit for the remedy.

      - alert: VifguardAuditFailing
        expr: vifguard_audit_success == 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The audit cannot check a host
          description: Run vifguard audit for the cause.
