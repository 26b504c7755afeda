"""False-positive rate and power of the sequential test, on seeded experiments with a known effect.

python -m benchmarks.gate_simulation [--trials N] [--only TEXT]
"""

import argparse

from scipy.special import ndtri

from benchmarks._simulated_experiments import (
    MISSPECIFIED_SCENARIOS,
    SCENARIOS,
    estimate_false_positive_rate,
    estimate_power,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", default="", help="run the scenarios whose name contains this")
    arguments = parser.parse_args()
    trials = arguments.trials
    margin = ndtri(0.975) * (0.05 * 0.95 / trials) ** 0.5
    print(f"{trials:,} experiments per figure; a rate near 5% is within {margin:.1%} of its true value.\n")
    print("| Scenario | False wins | Power, last look only | Power, nightly | Ratio | Mean days |")
    print("|---|---|---|---|---|---|")
    for scenario in (
        scenario for scenario in SCENARIOS + MISSPECIFIED_SCENARIOS if arguments.only in scenario.name
    ):
        fixed_horizon_power, sequential_power, days = estimate_power(scenario, trials)
        print(
            f"| {scenario.name} | {estimate_false_positive_rate(scenario, trials):.1%} | "
            f"{fixed_horizon_power:.0%} | {sequential_power:.0%} "
            f"| {sequential_power / fixed_horizon_power:.0%} | {days:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
