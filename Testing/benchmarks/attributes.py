"""Remove, blank and garble each DICOM attribute in turn, and take each case through the reports.

python -m benchmarks.attributes WORK    (from Testing/)
"""

import argparse
import shutil
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.inference.models import Models
from support.garbling import UIDS, VITAL, WAYS, attributes_read, damaged, nodule_series, reported


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    work, series, models = parser.parse_args().work, nodule_series(), Models.load()
    clean, rng = reported(series, work / "clean", models), np.random.default_rng(1)
    keywords, tally = attributes_read(series, work / "spied"), Counter()
    warnings.simplefilter("ignore")
    for keyword in keywords:
        for way in WAYS:
            shutil.rmtree(work / "case", ignore_errors=True)
            datasets = damaged(series, [keyword], way, rng, everywhere=True)
            try:
                found = reported(datasets, work / "case", models)
            except ScanError as error:
                outcome = (
                    "refused by name" if keyword in VITAL and keyword in str(error) else "WRONG"
                )
            else:
                outcome = "clean" if found == clean else "WRONG"
                if keyword in UIDS and found.items() < clean.items():
                    outcome = "clean, less the DICOM objects that need the UID"
            if outcome != "clean":
                print(f"{keyword} {way}: {outcome}", flush=True)
            tally[outcome] += 1
    print(f"{len(keywords)} attributes: {dict(tally)}")


if __name__ == "__main__":
    main()
