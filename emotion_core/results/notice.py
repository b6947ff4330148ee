"""What Mien says about its own limits, wherever it shows results."""

LIMITATIONS_NOTICE = (
    "Mien describes how a face looks. It cannot tell what someone feels, thinks or means. "
    "The EU AI Act bars emotion inference at work and in education."
)
