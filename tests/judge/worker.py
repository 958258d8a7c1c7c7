# SPDX-License-Identifier: Apache-2.0

"""Set the cloud up in the Nova that is on the path, and fork per history.

Each line of input has the arguments of Play.run(), and each line of output is
the record that it returns.
"""

# First, as it patches eventlet in.
import nova.tests.functional  # noqa: F401

import gc
import json
import logging
import os
import shutil
import signal
import sys
import traceback
import warnings

from tests.judge import cloud as clouds
from tests.judge import play as plays
from tests.judge import simulation
from tests.judge import speed

# Real seconds. Only a thread that spins can use them up.
TIMEOUT = 300


def _log_to_stderr():
    def stamp(record):
        record.at = '%.2f %s' % (simulation.now(), simulation.process().host)
        return record.levelno > logging.DEBUG or 'interface' in record.name

    handler = logging.StreamHandler()
    handler.addFilter(stamp)
    handler.setFormatter(logging.Formatter('%(at)s %(name)s %(message)s'))
    logging.getLogger('nova').addHandler(handler)
    logging.disable(logging.NOTSET)


def _play_in_child(play, job, output):
    shutil.copytree('.', '../saved')
    pid = os.fork()
    if not pid:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIMEOUT)
            if '--log' in sys.argv:
                _log_to_stderr()
            print(json.dumps(play.run(**job)), file=output, flush=True)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    # Not os.waitpid(), during which eventlet would run the services.
    if os.waitid(os.P_PID, pid, os.WEXITED).si_status:
        raise ChildProcessError(job)
    here = os.getcwd()
    shutil.rmtree(here)
    os.rename(os.path.join(os.path.dirname(here), 'saved'), here)
    os.chdir(here)


def main():
    output, sys.stdout = sys.stdout, sys.stderr
    gc.disable()
    simulation.install()
    speed.tune()
    logging.disable(logging.CRITICAL)
    os.mkdir('state')
    os.chdir('state')
    cloud = clouds.Cloud(stock=sys.argv[1])
    cloud.setUp()
    warnings.simplefilter('ignore')
    play = plays.Play(cloud)
    play.set_up()
    gc.freeze()
    for line in sys.stdin:
        _play_in_child(play, json.loads(line), output)


if __name__ == '__main__':
    try:
        main()
    except BaseException:
        traceback.print_exc()
    # Not through Python's exit, which would wait for the services' threads.
    os._exit(0)
