"""Guidelines and clinical risk models, as pure functions."""
