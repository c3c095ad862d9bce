"""An ensemble's calibration, its gain over a deterministic model, and its climate after 60 days.

python benchmarks/ensemble.py ENSEMBLE_RUN DETERMINISTIC_RUN DATA --year 2021
"""

import argparse

import tcw_plugin

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ensemble")
    parser.add_argument("deterministic")
    parser.add_argument("data")
    parser.add_argument("--year", required=True)
    given = parser.parse_args()
    year = {"start": given.year, "end": given.year}

    both = tcw_plugin.evaluate(
        given.ensemble,
        given.data,
        compare=given.deterministic,
        members=16,
        leads="1d,2d,3d,4d,5d",
        max_starts=209,
        **year,
    )
    print("| variable | lead | CRPS | deterministic MAE | gain | spread/skill |\n|---|---|---|---|---|---|")
    for row, single in zip(both["scores"], both["compared"][0]["scores"], strict=True):
        crps, mae, ratio = row["crps"]["model"], single["mae"]["model"], row["spread_skill"]["model"]
        print(f"| {row['variable']} | {row['lead']} | {crps:.3g} | {mae:.3g} | {1 - crps / mae:.0%} | {ratio:.2f} |")

    # A member that is not finite would stop this with an error.
    for row in tcw_plugin.evaluate(given.ensemble, given.data, members=4, leads="60d", max_starts=60, **year)["scores"]:
        print(f"{row['variable']} at 60 days: {row['activity']['model']:.2f} of the truth's anomaly deviation")
