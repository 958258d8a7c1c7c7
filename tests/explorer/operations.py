# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""What a user does to the server meanwhile, through the real compute API.

Each operation takes it back to ACTIVE, so that the outcomes can be compared.
"""

from nova.tests.fixtures import cinder

VOLUME_TAG = 'database'


def reboot(play):
    play.ask('reboot', 'HARD')


def stop(play):
    play.ask('stop', clean_shutdown=False)
    play.ask('start')


def suspend(play):
    play.ask('suspend')
    play.ask('resume')


def rescue(play):
    play.ask('rescue', 'password', clean_shutdown=False)
    play.ask('unrescue')


def snapshot(play):
    play.ask('snapshot', 'image')


def coldsnapshot(play):
    play.cloud.flags(disable_libvirt_livesnapshot=True, group='workarounds')
    snapshot(play)


def stuck(play):
    """The message for a snapshot is lost, and the task state stays."""
    play.cloud.compute_api.snapshot(play.cloud.user, play.load(), 'image')
    play.scheduler.running.casts.clear()


def volume(play):
    play.ask('attach_volume', cinder.CinderFixture.IMAGE_BACKED_VOL,
             tag=VOLUME_TAG)


def resize(play):
    play.ask('resize', '2', clean_shutdown=False)
    play.ask('confirm_resize')


def revert(play):
    play.ask('resize', '2', clean_shutdown=False)
    play.ask('revert_resize')


def migrate(play):
    play.ask('live_migrate', None, None, None, async_=True)


def failedmigrate(play):
    """The hypervisor gives up a live migration on shared storage."""
    domain = play.cloud.domain()
    domain.migrateToURI3 = lambda *args, **kwargs: domain.fail_job()
    migrate(play)


def destroy(play):
    play.ask('delete')
