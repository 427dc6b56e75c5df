"""make bench [BENCH="NAME[=PATTERN]..."]: measures slotgpu against its targets, on the simulated node and on PoCL.

In the benchmarks of GPU time and of launches, PATTERN is a regular expression that picks rows by their labels.
"""
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "harness"))

import accuracy  # noqa: E402
import cost  # noqa: E402
import inspection  # noqa: E402
import lending_targets  # noqa: E402
import memory  # noqa: E402
import records  # noqa: E402
import schedulers  # noqa: E402
import sharing  # noqa: E402
import static_guard  # noqa: E402
from report import Report  # noqa: E402

BENCHMARKS = {
    "time": accuracy.measure_duties, "pairs": accuracy.measure_pairs, "waiting": accuracy.measure_waiting,
    "short": accuracy.measure_short_kernels, "pair-limits": sharing.measure_pair_limits,
    "unweighted": sharing.measure_unweighted, "long": sharing.measure_long_kernels,
    "allocation": memory.measure_cost, "peak": memory.measure_peak, "race": memory.measure_race,
    "weights": sharing.measure_weights, "limits": sharing.measure_limits, "syncing": sharing.measure_syncing,
    "neighbours": sharing.measure_neighbours, "inspect": inspection.measure, "htcondor": schedulers.measure,
    "backfill": lending_targets.measure_backfill, "control": lending_targets.measure_control,
    "parking": lending_targets.measure_parking,
    "history": records.measure_history, "state": records.measure_state,
    "start": cost.measure_start, "loading": cost.measure_loading, "gpu-start": cost.measure_gpu_start,
    "launch": cost.measure_launch, "mean-launch": cost.measure_mean_launch,
    "enqueue": cost.measure_enqueue, "run": cost.measure_run, "static-guard": static_guard.measure,
}


def main():
    wanted = [argument.partition("=")[::2] for argument in sys.argv[1:] or BENCHMARKS]
    unknown = {name for name, _ in wanted} - set(BENCHMARKS)
    if unknown:
        sys.exit(f"bench: no benchmark {unknown.pop()}; there are: {' '.join(BENCHMARKS)}")
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        report = Report(Path(directory))
        for name, report.pattern in wanted:
            rows = report.rows
            BENCHMARKS[name](report)
            if report.pattern and report.rows == rows:
                sys.exit(f"bench: no row of {name} matches '{report.pattern}'")
    sys.exit(f"bench: {report.misses} figures missed their targets" if report.misses else 0)


main()
