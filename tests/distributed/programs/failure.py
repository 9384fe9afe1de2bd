"""Rank 1 fails in the way that the argument names, while rank 0 waits for it."""

import os
import signal
import sys
import time
from datetime import timedelta

from wherry import distributed as dist

how = sys.argv[1]
dist.init_process_group(timeout=timedelta(seconds=1 if how == "late" else 600))
if dist.get_rank() == 1:
    if how == "raises":
        raise KeyError("only on rank 1")
    if how == "exits":
        sys.exit(0)
    if how == "freezes":
        os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(600)
dist.barrier()
