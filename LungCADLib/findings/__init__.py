"""The record of a scan, a reader's decisions, and each nodule's history."""
