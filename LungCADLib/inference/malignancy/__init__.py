"""The ensemble that scores a nodule."""
