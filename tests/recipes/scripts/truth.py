"""Each script writes down its own numbers, for the sweep's to be compared with."""

import os
import time


def pause():
    time.sleep(0.25)  # an epoch must last long enough to be stopped in


def note(epoch, value, pausing=True):
    with open(f"truth-{os.environ['GROVETUNE_TRIAL']}.txt", "a") as file:
        print(epoch, value, file=file)
    if pausing:
        pause()
