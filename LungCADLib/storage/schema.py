"""The keys under which a record is stored. Any other key, or a missing one, is refused.

These names are the format: they stay when a class or a field is renamed, and `stored=field` then
joins the two. Once a format is released, a change here needs a new version and a migration.
"""

from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.decisions import Decisions, NoduleDecision, StatedLink
from LungCADLib.findings.findings import CounterpartSearch, PendingPoint, ScanEvidence, Signature
from LungCADLib.findings.joint_outlines import JointOutlines
from LungCADLib.findings.model_output import Detection, ModelOutput
from LungCADLib.findings.nodule import Assessment
from LungCADLib.findings.record import PriorRecord, Record
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.imaging.outline import Outline
from LungCADLib.scans.scan import Acquisition, Patient, Source
from LungCADLib.storage.codec import Keys, Schema

FORMAT_VERSION = 2

FORMAT_2: Schema = {
    Record: Keys(
        "uid source pixel_hash priors min_score numbers next_number",
        model_output="output",
        readers_decisions="decisions",
        decisions_when_copied="copied_decisions",
    ),
    PriorRecord: Keys(
        "record alignment tracking_uids joint_outlines", counterpart_searches="searches"
    ),
    Alignment: Keys("grid shift_mm steps similarity"),
    CounterpartSearch: Keys("outline_digest from_prior found_lps_mm is_tentative"),
    JointOutlines: Keys(
        "current_digest prior_digest is_subsolid agree volume_ratio earlier keeps_own_shape "
        "core_gain_mm3"
    ),
    # The scan
    Source: Keys("grid path patient acquisition image_numbers warnings has_axes"),
    Patient: Keys("name id birth_date sex age_years"),
    Acquisition: Keys(
        "date study_uid series_uid series_number series_description accession_number "
        "manufacturer model kernel slice_thickness_mm patient_position contrast "
        "contrast_agent kvp ctdi_vol_mgy"
    ),
    # The models' output
    ModelOutput: Keys(
        "status failure lungs detections pointed assessments cores segmented_lobes "
        "default_min_score versions score_basis scan_evidence fallbacks"
    ),
    Lungs: Keys("labels cut_off parts is_blanked airless absent is_mirrored aorta_hu"),
    Detection: Keys("uid whole score origin outline_uncertain"),
    Assessment: Keys(
        "malignancy suspicion spiculation type lobe band family_scores spread leading_features "
        "heat_map signs in_lingula"
    ),
    ScanEvidence: Keys("output output_slope nodule_slope intercept"),
    # The reader's decisions
    Decisions: Keys("nodules pending_points links context date signature"),
    NoduleDecision: Keys("seen whole core review", statements="reader"),
    ReaderInput: Keys(
        "type lobe spiculated benign_feature note juxtapleural airway cyst suspicious_features "
        "proven_benign growing prior_category uptake cavitating infection"
    ),
    PendingPoint: Keys("lps_mm moves"),
    StatedLink: Keys("prior_pixel_hash current_lps_mm prior_lps_mm linked"),
    Context: Keys(
        "setting prior_category incomplete significant_finding by_volume age_years sex high_risk "
        "immunosuppressed family_history emphysema ever_smoker past_cancer recent_cancer "
        "pneumonectomy"
    ),
    Signature: Keys("reader time fingerprint guideline"),
    # Geometry
    Measurement: Keys("outline long_axis short_axis mean_hu may_hold_calcium"),
    Axis: Keys("start_lps_mm end_lps_mm"),
    Outline: Keys("values grid"),
    Volume: Keys("values grid"),
    Grid: Keys("shape steps_mm origin_lps_mm"),
}
