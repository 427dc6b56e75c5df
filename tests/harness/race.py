"""race.py CLIENT KILLS: keeps 16 processes racing for the job's cap, and kills one after another."""
import os
import random
import subprocess
import sys
import time

client, kills, dice = sys.argv[1], int(sys.argv[2]), random.Random(1)


def start():
    racer = subprocess.Popen([client, "churn", str(dice.randrange(1 << 30))], stdout=subprocess.PIPE,
                             stderr=subprocess.DEVNULL)
    racer.stdout.readline()  # it has begun, or found no room for its context
    os.setpriority(os.PRIO_PROCESS, racer.pid, 19)  # or the next would start with a sixteenth of the CPUs
    return racer


racers = [start() for _ in range(16)]
for _ in range(kills):
    time.sleep(dice.random() * 0.005)
    victim = racers.pop(dice.randrange(16))
    victim.kill()
    victim.communicate()
    racers.append(start())
for racer in racers:
    racer.kill()
    racer.communicate()
subprocess.run([client, "meminfo"], check=True)
