"""The exemption that Fleischner and BTS both give to a lymph node on a fissure."""

from LungCADLib.findings.change_over_time import change_over_time
from LungCADLib.findings.lesion import Lesion

BELOW_MM = 10


def is_typical_node(lesion: Lesion) -> bool:
    """For a solid nodule: the reader has called it one, it is small, and it has not changed."""
    is_node = lesion.reader.juxtapleural and lesion.now.size.mean_mm < BELOW_MM
    return is_node and (not lesion.earlier or change_over_time(lesion).is_settled)
