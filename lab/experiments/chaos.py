# SPDX-License-Identifier: Apache-2.0

"""Attach, detach and delete ports while the cloud's services die."""

from lab.experiments import users as lab_users
from lab.runtime import bringup
from lab.runtime import services
from lab import settings
from lab import util

VICTIMS = ('nova-compute', 'neutron-api', 'rabbitmq', 'libvirtd')
SWEEP_SECONDS = 10
# Each kill waits for this many requests, as a lost one blocks its user.
_WORK_BETWEEN_KILLS = 10


def wait_for_work(users: list[lab_users.User], requests: int) -> None:
    def succeeded() -> int:
        return sum(user.done[name] for user in users
                   for name in ('attach', 'detach', 'delete', 'disown'))

    goal = succeeded() + requests
    util.wait('requests to succeed', lambda: succeeded() >= goal, 300)


def crash(name: str) -> None:
    util.say(f'killing and restarting {name}')
    daemon, = services.named(name)
    daemon.kill()
    daemon.start()
    daemon.wait()


def run(rounds: int) -> bool:
    """Tell whether a full install ends with exactly the healthy ports."""
    def disturb(users: list[lab_users.User]) -> None:
        for name in VICTIMS * rounds:
            wait_for_work(users, _WORK_BETWEEN_KILLS)
            crash(name)
        wait_for_work(users, _WORK_BETWEEN_KILLS)

    bringup.converge(
        nova=settings.on_hosts('full'), sweep_interval=SWEEP_SECONDS)
    end = lab_users.play(disturb, count=3, max_ports=6, pause=1)
    print(f'Through {rounds * len(VICTIMS)} kills:', ', '.join(
        f'{count} {name}' for name, count in sorted(end.done.items())))
    print(f'{len(end.left)} of {end.deleted} deleted ports left a trace',
          end.left)
    print(f'{end.approved} of them needed an approval')
    print(f'{len(end.lost)} of {end.healthy} healthy NICs were lost', end.lost)
    return not end.left and not end.lost
