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

      - alert: VifguardMassLoss
        expr: vifguard_pending_ports{cause="limit"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Neutron lacks the ports of many NICs at once
          description: >-
            If Neutron lost data, run vifguard sweep --hold on every host and
            restore the ports. If not, run vifguard sweep --approve.

      - alert: VifguardLostPortInUse
        expr: vifguard_pending_ports{cause="unproven"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A NIC receives traffic, but Neutron lacks its port
          description: Run vifguard pending on the host, and restore the port.

      - alert: VifguardCleanUpStuck
        expr: vifguard_pending_oldest_seconds{cause!~"limit|traffic|operator-hold|log-only|server-state"} > 3600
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
          summary: The sweep fails or does not finish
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
        expr: vifguard_audit_findings > 0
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
