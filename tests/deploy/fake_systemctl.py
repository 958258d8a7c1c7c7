# SPDX-License-Identifier: Apache-2.0

"""systemctl and Nova's services, for the host whose folder is argv[1].

Like nova-compute, a restart writes a status if Nova has the full fix. The
host's file "sweep-outcome", if any, says how its first sweep ends.
"""

import json
import pathlib
import sys
import time

DAY = 86400


def start_compute(host):
    [manager] = host.glob('lib/*/site-packages/nova/compute/manager.py')
    if 'nova.compute.interfaces' not in manager.read_text():
        return
    state, outcome = host / 'vifs/cmp', host / 'sweep-outcome'
    now = time.time()
    state.mkdir(parents=True, exist_ok=True)
    (state / 'status.json').write_text(json.dumps({
        'version': 1, 'pid': 1, 'pid_namespace': None, 'started_at': now,
        # No one writes it again, so it must stay fresh however slow the test.
        'written_at': now + DAY,
        'stopped': False, 'counters': {}, 'pending': [],
        'sweep': {
            'action': 'reap', 'interval': DAY, 'limit': 5,
            'held': (state / 'hold').exists(),
            'last': {
                'finished_at': now, 'ports': 0, 'error': None,
                'outcome': outcome.read_text() if outcome.exists() else 'ok',
            }}}))


def main(folder, verb, *units):
    host = pathlib.Path(folder)
    if verb == 'show':
        print(f'ExecStart={{ path={host}/bin/{units[1]} ; argv[]=... }}')
    elif verb == 'restart':
        with (host.parent / 'restarts').open('a') as log:
            print(host.name, *units, file=log)
        if 'nova-compute' in units:
            start_compute(host)


if __name__ == '__main__':
    main(*sys.argv[1:])
