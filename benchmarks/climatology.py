"""How far the ACC moves when the climatology is fitted as that of a large archive is.

    python benchmarks/climatology.py RUN DATA --train 1980/1989 --year 2021 [--cells 700]

The reference is a fit to every date at every point. The other has 8,192 dates at most. With `--cells`, its
upper-air cycles are also on a mesh of so many cells, however few points the grid has.
"""

import argparse

import tcw_plugin
from tcw_plugin.verification import climatology


def main(run: str, data: str, train: str, year: str, cells: int | None) -> None:
    def accs() -> dict[tuple[str, str], float]:
        result = tcw_plugin.evaluate(
            run,
            data,
            start=year,
            end=year,
            leads="1d,3d,5d,10d",
            steps="hierarchical",
            max_starts=100,
            climatology=train,
        )
        return {(row["variable"], row["lead"]): row["acc"]["model"] for row in result["scores"]}

    fewest = climatology._FEWEST_TIMES
    climatology._FEWEST_TIMES = climatology._MOST_TIMES = 10**9
    full = accs()
    climatology._FEWEST_TIMES = climatology._MOST_TIMES = fewest
    if cells:
        climatology._MOST_POINTS, climatology._CELLS = 0, cells
    changes = {key: acc - full[key] for key, acc in accs().items()}
    for lead in dict.fromkeys(lead for _, lead in full):
        own = {name: change for (name, at), change in changes.items() if at == lead}
        worst = max(own, key=lambda name: abs(own[name]))
        mean = sum(own.values()) / len(own)
        print(f"{lead}: {mean:+.4f} on average; at most {own[worst]:+.4f}, for {worst} ({full[worst, lead]:.3f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("data")
    parser.add_argument("--train", required=True)
    parser.add_argument("--year", required=True)
    parser.add_argument("--cells", type=int)
    main(**vars(parser.parse_args()))
