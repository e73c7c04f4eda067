"""Pairing and growth on simulated follow-ups of the `val` scans.

    python -m benchmarks.follow_up DATA        (from Testing/)

Real `val` nodules are implanted in a real scan. A second copy, with some doubled in volume, some
removed and some added, is warped, resampled to another slice thickness and given noise.
"""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import LungCADLib
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Timeline, Trend
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.models import Models
from LungCADLib.scans.image_files import to_image
from LungCADLib.training.lidc import Lidc
from support.simulation import Breath, copy_of, free_places, implant, rescanned

DAYS = 300
# What becomes of an implant, how many there are of it, and its volume before and after.
FATES = {
    "unchanged": (10, 1, 1),
    "doubled": (6, 1, 2),
    "removed": (3, 1, 0),
    "added": (4, 0, 1),
    "added beside a vessel": (4, 0, 1),
}


def simulate(labelled, donors, rng):
    scan, lungs = labelled.scan, segment_lungs(labelled.scan.hu)
    before, after = copy_of(scan), copy_of(scan)
    implants = []
    for fate, (count, *factors) in FATES.items():
        avoid = [*labelled.nodules[:, :3], *(place for _, place, _ in implants)]
        for place in free_places(
            scan, lungs, rng, count, avoid=avoid, beside_vessel="vessel" in fate
        ):
            cube = donors[rng.integers(len(donors))]
            implants.append((fate, place, cube))
            for target, factor in zip((before, after), factors, strict=True):
                if factor:
                    implant(target, cube, place, factor)
    breath = Breath.random(lungs, rng)
    after = rescanned(
        after, breath, rng, slice_mm=2.5 if scan.source.slice_mm < 2 else 1.25, days=DAYS
    )
    return before, after, breath, implants


def analysed(scan, folder, models):
    path = folder.with_suffix(".mha")
    sitk.WriteImage(to_image(scan.hu), path)
    source = replace(scan.source, path=str(path), grid=scan.hu.grid, image_numbers=())
    LungCADLib.analyze(replace(scan, source=source), folder, models=models)
    return folder


def at(findings, point, cube):
    distances = {one.id: np.linalg.norm(one.center_lps_mm - point) for one in findings.nodules}
    nearest = min(distances, key=distances.get, default=None)
    return (
        findings.nodule(nearest)
        if nearest and distances[nearest] < max(4, cube.diameter_mm / 2)
        else None
    )


def score(timeline, breath, implants, tally):
    prior = timeline.priors[0]
    added = [
        at(timeline.findings, breath.to_later(place), cube)
        for fate, place, cube in implants
        if "added" in fate
    ]
    called_new = [
        one for one in timeline.findings.nodules if timeline.follow_up(one) is FollowUp.NEW
    ]
    tally["others called new, per pair"].append(sum(one not in added for one in called_new))
    for fate, place, cube in implants:
        then, now = (
            at(prior.findings, place, cube),
            at(timeline.findings, breath.to_later(place), cube),
        )
        tally["registration error, mm"].append(
            np.linalg.norm(prior.alignment.to_prior(breath.to_later(place)) - place)
        )
        tally["implants found in either scan"].append(bool(then or now))
        if fate.startswith("added"):
            tally[f"{fate}: called new"].append(
                bool(now) and timeline.follow_up(now) is FollowUp.NEW
            )
            tally["added and found: called new"] += (
                [timeline.follow_up(now) is FollowUp.NEW] if now else []
            )
        elif fate == "removed":
            tally["removed and found: called resolved"] += (
                [timeline.pairings[0].prior[then.id] is FollowUp.RESOLVED] if then else []
            )
        elif then or now:
            change = now and timeline.latest_change(now)
            tally["paired rightly"].append(bool(change and change.earlier is then))
            if change and fate == "doubled":
                tally["doubling time, relative error"].append(
                    abs((change.volume.vdt_days or np.inf) / DAYS - 1)
                )
            elif change and then.whole.mean_diameter_mm >= 6:
                tally["unchanged, 6 mm or more: called growing"].append(
                    timeline.trend(now) is Trend.GROWING
                )


def main(data, seed=0):
    models, rng, tally = Models.load(), np.random.default_rng(int(seed)), defaultdict(list)
    donors = [
        cube
        for cube in Lidc(Path(data)).cubes("val")
        if 5 <= cube.diameter_mm <= 14 and cube.ratings["texture"] >= 4
    ]
    for labelled in Lidc(Path(data)).scans("val"):
        before, after, breath, implants = simulate(labelled, donors, rng)
        with tempfile.TemporaryDirectory() as scratch:
            folders = [
                analysed(one, Path(scratch, name), models)
                for one, name in ((before, "a"), (after, "b"))
            ]
            start = time.perf_counter()
            compared = LungCADLib.compare(folders, models=models)
            tally["seconds to compare"].append(time.perf_counter() - start)
        tally["similarity"].append(compared.priors[0].alignment.similarity)
        score(Timeline(compared), breath, implants, tally)
    for name, values in tally.items():
        if all(isinstance(value, bool) for value in values):
            print(f"{name}: {sum(values)} of {len(values)} ({np.mean(values):.1%})")
        else:
            print(
                f"{name}: median {np.median(values):.2f}, "
                f"from {min(values):.2f} to {max(values):.2f}, n = {len(values)}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
