"""The coded concepts of our DICOM objects. What DICOM lacks is in the private scheme 99LUNGCAD."""

from highdicom.sr import CodedConcept

from LungCADLib.imaging.anatomy import Lobe

PRIVATE_SCHEME = "99LUNGCAD"
MANUFACTURER = "LungCAD"


def _sct(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "SCT", meaning)


def _dcm(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "DCM", meaning)


def _ucum(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "UCUM", meaning)


def private(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, PRIVATE_SCHEME, meaning)


NODULE = _sct("27925004", "Nodule")
ABNORMAL_STRUCTURE = _sct("49755003", "Morphologically Abnormal Structure")
LUNG = _sct("39607008", "Lung")
CT = CodedConcept("25045-6", "LN", "CT unspecified body region")
ARTIFICIAL_INTELLIGENCE = _dcm("123110", "Artificial Intelligence")
DEVICE = _dcm("121007", "Device")
COMMENT = _dcm("121106", "Comment")
MEAN = _sct("373098007", "Mean")
PROBABILITY_OF_CANCER = _dcm("111047", "Probability of cancer")
DOUBLING_TIME = private("VDT", "Volume doubling time")
SUSPICION = private("SUSPICION", "Predicted suspicion rating")
SPICULATION = private("SPICULATION", "Predicted spiculation rating")
MODEL_SCORE = private("SCORE", "Malignancy model output")
DETECTION_SCORE = private("DETECTION", "Detection score")
TYPE = private("TYPE", "Nodule type")
REVIEW = private("REVIEW", "Review state")
BENIGN_FEATURE = private("BENIGN", "Benign feature")
REPORT_STATUS = private("STATUS", "Report status")
WARNING = private("WARNING", "Quality warning")
SCORE_BASIS = private("BASIS", "Basis of the malignancy score")
OUTSIDE_CALIBRATION = private("UNCALIBRATED", "Score is outside the calibration, because of")
ALGORITHM_PARAMETERS = _dcm("111002", "Algorithm Parameters")
IMPRESSION = _dcm("121073", "Impression")
ANALYSIS = private("ANALYSIS", "Analysis status")
CHANGE = private("CHANGE", "Change since the prior")
IMAGING_REPORT = CodedConcept("18748-4", "LN", "Diagnostic Imaging Report")
EVALUATIONS = CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
FINDING, RECOMMENDATION = _dcm("121071", "Finding"), _dcm("121075", "Recommendation")
DUE_DATE = _dcm("111054", "Recommended Follow-up Date")
STATED = private("STATED", "Stated by the reader")
DATED = private("DATED", "Exam date stated by the reader")
ASSESSED = private("ASSESSED", "Assessed by the models")
HISTORY = private("HISTORY", "How the outline was made")
FINALISED = private("FINALISED", "What the reader finalised")
SEARCHED = private("SEARCHED", "How the lungs were searched")

MM, MM3 = _ucum("mm", "millimeter"), _ucum("mm3", "cubic millimeter")
HU, PERCENT = _ucum("[hnsf'U]", "Hounsfield unit"), _ucum("%", "percent")
DAYS, NO_UNITS = _ucum("d", "day"), _ucum("1", "no units")

# The concept and the unit, by the field of `Sizes`.
Concepts = dict[str, tuple[CodedConcept, CodedConcept]]
SIZES: Concepts = {
    "long_axis_mm": (_sct("103339001", "Long axis"), MM),
    "short_axis_mm": (_sct("103340004", "Short axis"), MM),
    "mean_diameter_mm": (_sct("81827009", "Diameter"), MM),
    "volume_mm3": (_sct("118565006", "Volume"), MM3),
    "mean_hu": (_dcm("112031", "Attenuation Coefficient"), HU),
}
# Of a solid nodule this is the whole, and of a part-solid one the core.
SOLID_SIZES: Concepts = {
    "long_axis_mm": (private("SOLID_LONG", "Solid component long axis"), MM),
    "short_axis_mm": (private("SOLID_SHORT", "Solid component short axis"), MM),
    "mean_diameter_mm": (private("SOLID_MEAN", "Solid component diameter"), MM),
    "volume_mm3": (private("SOLID_VOLUME", "Solid component volume"), MM3),
}
# What release 0.1.0 wrote in their place, for a core only.
CORE_SIZES: Concepts = {
    "long_axis_mm": (private("CORE_LONG", "Solid core long axis"), MM),
    "short_axis_mm": (private("CORE_SHORT", "Solid core short axis"), MM),
    "volume_mm3": (private("CORE_VOLUME", "Solid core volume"), MM3),
    "mean_hu": (private("CORE_HU", "Solid core attenuation"), HU),
}
_LEVELS = {
    "upper": _sct("45653009", "Upper lobe of lung"),
    "middle": _sct("72481006", "Middle lobe of right lung"),
    "lower": _sct("90572001", "Lower lobe of lung"),
}
_SIDES = {"right": _sct("24028007", "Right"), "left": _sct("7771000", "Left")}
SITES = {lobe: (_LEVELS[lobe.level], _SIDES[lobe.side]) for lobe in Lobe}


def private_value(text: str) -> CodedConcept:
    """A word of one of our own vocabularies, which is its own meaning."""
    return private(text.upper().replace(" ", "_")[:16], str(text))
