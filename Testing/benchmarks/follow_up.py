"""Pairing and growth on the simulated pairs that `benchmarks.pairs` has made.

    python -m benchmarks.follow_up CACHE/final [--again] [--swapped]        (from Testing/)

Each pair's comparison is kept too, so a change of a rule is scored in seconds. `--again` compares
anew, keeping only the alignment. `--swapped` also compares each pair in the other order.
"""

import datetime
import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCADLib.api.completing import Completer
from LungCADLib.findings import comparing
from LungCADLib.findings.change_over_time import Trend
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Timeline
from LungCADLib.inference.models import Models
from LungCADLib.reports.growth_wording import follow_up_text, is_new_or_growing
from LungCADLib.storage.results import held_in, read_results, saved

TRUE_RATIOS = {"doubled": 2.0, "40% larger": 1.4}
SIZE_BANDS = {5: "under 5 mm", 8: "5 to 8 mm", np.inf: "from 8 mm"}


def compared(folder, models, *, again, swapped=False):
    output = folder / ("swapped" if swapped else "compared")
    held = held_in(output)
    if held and not again:
        return held.record.findings
    earlier, later = (read_results(folder / name).record for name in ("earlier", "later"))
    if swapped:
        earlier, later = later, earlier.stating(date=later.date + datetime.timedelta(300))
    record = comparing.with_prior(later, earlier)
    if held:
        alignment = held.record.priors[0].alignment
        record = record.with_prior_record(replace(record.priors[0], alignment=alignment))
    completer = Completer(models)
    return saved(completer.completed(completer.rescored(record)), output, held)


def at(findings, implant, exam):
    place, reach_mm = implant["places"][exam], max(4, 0.7 * implant["diameter_mm"])
    distances = {
        one.id: np.linalg.norm(np.subtract(one.center_lps_mm, place)) for one in findings.nodules
    }
    nearest = min(distances, key=distances.get, default=None)
    return findings.nodule(nearest) if nearest and distances[nearest] < reach_mm else None


def score_implants(name, timeline, implants, tally):
    """Gives the ids of the findings that did change."""
    prior, changed = timeline.priors[0], set()
    for implant in implants:
        fate, now = implant["fate"], at(timeline.findings, implant, 1)
        mapped = prior.alignment.to_prior(np.array(implant["places"][1]))
        tally["alignment error, mm"].append(np.linalg.norm(mapped - implant["places"][0]))
        if fate == "removed":
            if then := at(prior.findings, implant, 0):
                is_resolved = timeline.pairings[0].prior[then.id] is FollowUp.RESOLVED
                tally["removed and found: called resolved"].append(is_resolved)
        elif not fate.startswith("unchanged"):
            changed |= {now.id} if now else set()
            said = follow_up_text(timeline, now) if now else "not found"
            is_caught = bool(now) and is_new_or_growing(timeline, now)
            for key in (fate, f"{fate}, {implant['site']}"):
                tally[f"{key}: called new or growing"].append(is_caught)
            if fate in ("added", "doubled"):
                tally[f"{fate}: called exactly that"].append(
                    said == ("new" if fate == "added" else "growing")
                )
                if not is_caught:
                    print(
                        f"{name}: {fate}, {implant['site']}, {implant['diameter_mm']:.1f} mm: {said}"
                    )
            if fate in TRUE_RATIOS and now and (change := timeline.latest_change(now)):
                tally[f"{fate}: volume ratio"].append(1 + change.volume.percent / 100)
    return changed


def score_unchanged(name, timeline, changed, tally):
    """Every other reported finding counts, whatever it is."""
    unchanged = [one for one in timeline.findings.nodules if one.id not in changed]
    tally["false new findings in a pair"].append(
        sum(timeline.follow_up(one) is FollowUp.NEW for one in unchanged)
    )
    for nodule in unchanged:
        said, size_mm = follow_up_text(timeline, nodule), nodule.whole.mean_diameter_mm
        tally["unchanged: called new or growing"].append(is_new_or_growing(timeline, nodule))
        for state in (FollowUp.NEW, Trend.SMALLER, Trend.UNCERTAIN, FollowUp.UNPAIRED):
            tally[f"unchanged: {state}"].append(said == state)
        change = timeline.latest_change(nodule)
        if said != Trend.STABLE:
            how = change and f"{change.volume.percent:+.0f}% {sorted(map(str, change.grounds))}"
            print(f"{name}: unchanged nodule {nodule.id}, {size_mm:.1f} mm: {said} {how or ''}")
        if change:
            score_volumes(change, tally)


def score_volumes(change, tally):
    nodule, percent = change.nodule, abs(change.volume.percent)
    size_mm, kind = nodule.whole.mean_diameter_mm, nodule.type
    if size_mm >= 5:
        apart = abs(nodule.whole.volume_mm3 / change.partner.whole.volume_mm3 - 1)
        tally["unchanged, from 5 mm: volume within 15%"].append(bool(percent <= 15))
        tally["unchanged, from 5 mm, outlined apart: volume within 15%"].append(bool(apart <= 0.15))
    band = next(name for below_mm, name in SIZE_BANDS.items() if size_mm < below_mm)
    tally[f"volume difference, %, {band if kind is NoduleType.SOLID else 'subsolid'}"].append(
        percent
    )
    if change.mass:
        tally["mass difference, %, subsolid"].append(abs(change.mass.percent))


def score_symmetry(forward, backward, tally):
    for nodule in forward.findings.nodules:
        if change := forward.latest_change(nodule):
            twin = backward.findings.nodule_at(change.partner.center_lps_mm)
            if twin and (reverse := backward.latest_change(twin)):
                product = (1 + change.volume.percent / 100) * (1 + reverse.volume.percent / 100)
                tally["swapped: ratios' product off 1, %"].append(100 * abs(product - 1))


def main(cache, *options):
    models, tally, again = Models.load(), defaultdict(list), "--again" in options
    for truth in sorted(Path(cache).glob("*/truth.json")):
        folder = truth.parent
        timeline = Timeline(compared(folder, models, again=again))
        changed = score_implants(folder.name, timeline, json.loads(truth.read_text()), tally)
        score_unchanged(folder.name, timeline, changed, tally)
        if "--swapped" in options:
            backward = Timeline(compared(folder, models, again=again, swapped=True))
            score_symmetry(timeline, backward, tally)
    for name, values in sorted(tally.items()):
        if all(isinstance(value, bool) for value in values):
            print(f"{name}: {sum(values)} of {len(values)} ({np.mean(values):.1%})")
        else:
            low, median, high, most = np.percentile(values, [5, 50, 95, 100])
            print(
                f"{name}: median {median:.2f}, 5% {low:.2f}, 95% {high:.2f}, "
                f"most {most:.2f}, n = {len(values)}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
