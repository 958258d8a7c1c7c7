# SPDX-License-Identifier: Apache-2.0

"""Live-migrate servers while their ports come and go and services die."""

import collections
import itertools
import random
import time

from lab.experiments import chaos
from lab.experiments import users as lab_users
from lab.harness import cloud as lab_cloud
from lab.harness import database
from lab.harness import moves
from lab.runtime import bringup
from lab.runtime import hosts
from lab import settings
from lab import util

_VICTIMS = (*chaos.VICTIMS, *map(
    hosts.SECOND.service, ('nova-compute', 'libvirtd')))
_MOVES_BETWEEN_KILLS = 5
# About as long as a migration takes.
_LATEST_DELETE_SECONDS = 10
_ROLLBACK_SECONDS = 20
_CLEAN_UP_SECONDS = 60
_TRIES_PER_MOVE = 2
# Each failure can take minutes.
_MOST_FAILURES = 6
# A server that is refused this often in a row counts as stuck.
_STUCK_REFUSALS = 8


def _faults(server: str) -> list[str]:
    return database.query(
        'SELECT message FROM instance_faults WHERE instance_uuid = %s '
        'ORDER BY id', server)


def _migrate(user: lab_users.User, dice: random.Random) -> str:
    """Delete a port during the move. Return completed, refused or failed."""
    earlier = len(_faults(user.server))
    port = user.give_up_port() if user.healthy else None
    move = moves.Move(user.cloud, user.server).live()
    if port:
        time.sleep(dice.uniform(0, _LATEST_DELETE_SECONDS))
        if dice.random() < 0.5:
            lab_cloud.lose_event(port)
        user.cloud.delete_port(port)
        user.done['delete in a move'] += 1
    if move.wait() == 'completed':
        return 'completed'
    # The scheduler asks about each cached port, before any host has begun.
    faults = ' '.join(_faults(user.server)[earlier:])
    refused = any(f'Port id {gone.id} could not be found.' in faults
                  for gone in user.doomed)
    return 'refused' if refused else 'failed'


def _repair(user: lab_users.User) -> None:
    """Do what an operator would after a failed move."""
    # The rollback outlasts the task, and unbinds each port for a moment.
    time.sleep(_ROLLBACK_SECONDS)
    # A binding that it left behind would make every later move fail.
    neutron = user.cloud.service.network
    for port in user.cloud.ports(device_id=user.server):
        bindings = f'/ports/{port.id}/bindings'
        for binding in neutron.get(bindings).json().get('bindings', []):
            if binding['status'] == 'INACTIVE':
                neutron.delete(f'{bindings}/{binding["host"]}', raise_exc=True)
    user.cloud.admin.compute.reset_server_state(user.server, 'active')
    user.cloud.begin(user.server, 'reboot', {'type': 'HARD'})
    user.cloud.wait_for_guest(user.server)


def _play(kind: str, count: int) -> tuple[dict[str, int], bool]:
    """Return the counts, and whether there was no fault."""
    dice, seen = random.Random(0), collections.Counter[str]()

    def disturb(users: list[lab_users.User]) -> None:
        victims = itertools.cycle(_VICTIMS)
        refusals = dict.fromkeys(users, 0)
        tries = range(_TRIES_PER_MOVE * count)
        for number, user in zip(tries, itertools.cycle(users)):
            if seen['completed'] == count or seen['failed'] == _MOST_FAILURES:
                break
            # Nova itself does not survive a kill, or an attach, in the middle
            # of a migration. So those come between the moves.
            if number % _MOVES_BETWEEN_KILLS == 2:
                chaos.crash(next(victims))
                seen['kills'] += 1
                chaos.wait_for_work(users, 2)
            with user.turn:
                if kind == 'full':
                    # A move does not wait for a clean-up, and a dead NIC
                    # fails it on any Nova.
                    user.heal(_CLEAN_UP_SECONDS)
                end = _migrate(user, dice)
                error = user.cloud.status(user.server) == 'ERROR'
                refusals[user] = refusals[user] + 1 if end == 'refused' else 0
                seen.update({end: 1, 'errors': error,
                             'stuck': refusals[user] == _STUCK_REFUSALS})
                util.say(f'{kind}: {end}; {seen["completed"]} of {count} '
                         f'moves are done')
                # Not after a mere refusal: the reboot would hide a zombie.
                if error or end == 'failed':
                    _repair(user)

    bringup.converge(
        nova=settings.on_hosts(kind, controllers=kind),
        sweep_interval=chaos.SWEEP_SECONDS)
    # Stock Nova has nothing that heals later.
    end = lab_users.play(
        disturb, count=2, max_ports=2, pause=8,
        patience=20 if kind == 'stock' else lab_users.HEALING_SECONDS)
    work = {
        'completed moves': seen['completed'],
        'refused before they began': seen['refused'],
        'kills': seen['kills'],
        'attaches': end.done['attach'] + end.done['race'],
        'deleted ports': end.deleted,
        'deleted during a move': end.done['delete in a move'],
        'approved by the operator': end.approved,
        'healthy NICs checked': end.healthy,
        # On any Nova a delete can fail a move: if its event is lost during
        # the wait for the plug, or is handled just as the copy begins.
        'failed moves': seen['failed'],
        'servers in ERROR': seen['errors']}
    faults = {
        'servers stuck on a host': seen['stuck'],
        'zombie NICs': sum('live XML' in left for left in end.left.values()),
        'any trace left': len(end.left),
        'healthy NICs lost': len(end.lost)}
    util.say(f'{kind}: {work} {faults}')
    if kind == 'full' and (end.left or end.lost):
        util.say(f'traces: {end.left}; lost: {end.lost}')
    clean = seen['completed'] > 0 and not any(faults.values())
    return {**work, **faults}, clean


def run(count: int) -> bool:
    """Print what each Nova left. Tell whether the full install was clean."""
    full, clean = _play('full', count)
    stock, _ = _play('stock', count)
    row = '{:28}{:>8}{:>9}'.format
    print(row('Live migrations', 'stock', 'full'))
    for name in stock:
        print(row(name, stock[name], full[name]))
    return clean
