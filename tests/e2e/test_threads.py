"""Many threads at the gate. A slow machine only lowers what the jobs get, so this holds under a sanitizer too."""
import pytest
from marks import timed
from simnode import finish


@timed
@pytest.mark.parametrize("stack", ["hip6", "cudart"], indirect=True)
def test_four_threads_of_each_of_two_jobs_get_through_the_gate(node, stack):
    jobs = {name: node.start_job(f"0,1 --job {name} --weight 1 --limit 15%", stack.client, "threads", "--kernel-us",
                                 5000, "--seconds", 1, env={"RIG_JOB": name}) for name in "ab"}
    assert [finish(job).messages for job in jobs.values()] == [[], []]

    # With the gate open, each would get at least half of each card's second.
    seconds = [node.truth(name, number)["busy_s"] for name in jobs for number in (0, 1)]
    assert all(0 < each < 0.3 for each in seconds), seconds
    assert all(gpu["held_back_seconds"] > 0 for name in jobs for gpu in node.record(name)["gpus"])
