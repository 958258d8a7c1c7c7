# SPDX-License-Identifier: Apache-2.0

"""Set the cloud up in the Nova that is on the path, and fork per history.

Each line of input is a history, and each line of output is its record.
"""

# First, as it patches eventlet in.
import nova.tests.functional  # noqa: F401

import gc
import json
import logging
import os
import random
import shutil
import signal
import sys
import traceback
import uuid
import warnings

from tests.judge import cloud as clouds
from tests.judge import play as plays
from tests.judge import simulation
from tools.selection import speed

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


def _play_in_child(play, steps, output):
    shutil.copytree('.', '../saved')
    pid = os.fork()
    if not pid:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIMEOUT)
            if '--log' in sys.argv:
                _log_to_stderr()
            print(json.dumps(play.run(steps)), file=output, flush=True)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    # Not os.waitpid(), during which eventlet would run the services.
    if os.waitid(os.P_PID, pid, os.WEXITED).si_status:
        raise ChildProcessError(steps)
    here = os.getcwd()
    shutil.rmtree(here)
    os.rename(os.path.join(os.path.dirname(here), 'saved'), here)
    os.chdir(here)


def main():
    output, sys.stdout = sys.stdout, sys.stderr
    gc.disable()
    ids = random.Random(0)
    uuid.uuid4 = lambda: uuid.UUID(int=ids.getrandbits(128), version=4)
    random.seed(0)
    simulation.install()
    speed.tune()
    logging.disable(logging.CRITICAL)
    os.mkdir('state')
    os.chdir('state')
    cloud = clouds.Cloud('setUp')
    cloud.setUp()
    warnings.simplefilter('ignore')
    play = plays.Play(cloud, stock=sys.argv[1])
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
