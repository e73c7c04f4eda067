"""ROC, FROC and agreement."""
