"""A batch that is killed twice and resumed after changes must equal a fresh run.

python -m benchmarks.batch WORK [--sites 25]    (from Testing/; each site has eight scans)
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import LungCADLib
from support.cohorts import change_site, kill_when, outcome, write_site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--sites", type=int, default=25)
    arguments = parser.parse_args()
    work, sites = arguments.work.absolute(), range(arguments.sites)
    source, resumed, fresh = work / "source", work / "resumed", work / "fresh"
    for number in sites:
        write_site(source / f"site-{number:02}", work / "elsewhere", number)

    def count(pattern):
        return len(list(resumed.glob(pattern)))

    kill_when(lambda: count("*/findings.json") >= 4 * len(sites), source, resumed)
    print(f"Killed while analysing, with {count('*/findings.json')} results.", flush=True)
    for number in sites[::4]:
        change_site(source / f"site-{number:02}", number)
    late = f"site-{sites[len(sites) * 3 // 4]:02}-a-2024*/attempts-comparing"
    kill_when(lambda: count(late), source, resumed)
    print(f"Killed while comparing, with {count('*/findings.json')} results.", flush=True)
    for number in sites[1::4]:
        change_site(source / f"site-{number:02}", number)

    for name, output in (("Resumed", resumed), ("Fresh", fresh), ("Unchanged", fresh)):
        start = time.process_time()
        rows = LungCADLib.batch(source, output, context=LungCADLib.Context("follow-up"))
        statuses = dict(Counter(str(row.status) for row in rows))
        print(f"{name}: {statuses} in {time.process_time() - start:.0f} s of processor", flush=True)
    assert outcome(resumed) == outcome(fresh)
    print("The worklists, and every folder's nodules and warnings, are equal.")


if __name__ == "__main__":
    main()
