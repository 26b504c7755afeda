"""The share of seeded candidates that both stages of the gate promote, under the default settings.

python -m benchmarks.gate_stages [--trials N] [--only TEXT]
"""

import argparse

import numpy as np

from benchmarks._simulated_gate import (
    FEATURE_WORLDS,
    NULL_WORLDS,
    SPEND_WORLD,
    VARYING_GAIN_WORLD,
    simulate_gate,
)

GAIN_TRIAL_DIVISOR = 10
"""Worlds with a gain get fewer trials, since each runs a live test and their rates need less precision."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the worlds whose name contains this")
    arguments = parser.parse_args()
    print("| World | Trials | Tested live | Promoted | Promoted in 70 days | Median days |")
    print("|---|---|---|---|---|---|")
    for world in [*NULL_WORLDS, SPEND_WORLD, VARYING_GAIN_WORLD, *FEATURE_WORLDS]:
        if arguments.only not in world.name:
            continue
        trial_count = (
            arguments.trials if world in NULL_WORLDS else max(arguments.trials // GAIN_TRIAL_DIVISOR, 1)
        )
        outcomes = simulate_gate(world, trial_count)
        tested_share = np.mean([outcome.days_to_verdict > 0 for outcome in outcomes])
        days = np.array([outcome.days_to_verdict for outcome in outcomes if outcome.code == "win"])
        print(
            f"| {world.name} | {trial_count:,} | {tested_share:.1%} | {len(days) / trial_count:.1%} | "
            f"{(days <= 70).sum() / trial_count:.1%} | {f'{np.median(days):.0f}' if len(days) else ''} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
