"""Class labels and action units of brief movements."""

CATEGORIES = ("negative", "positive", "surprise")
EMOTIONS = ("happiness", "disgust", "repression", "surprise", "fear", "sadness")

# The grouping of the MEGC 2019 composite. Anger and contempt train the category only.
CATEGORY_OF = {
    "happiness": "positive",
    "surprise": "surprise",
    **dict.fromkeys(("disgust", "repression", "fear", "sadness", "anger", "contempt"), "negative"),
}
CATEGORY_INDEX = [CATEGORIES.index(CATEGORY_OF[name]) for name in EMOTIONS]  # per emotion
SAME_CATEGORY = [[row == column for column in CATEGORY_INDEX] for row in CATEGORY_INDEX]

# FACS action units that are visible at 28x28 pixels.
ACTION_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 24, 26)

UNKNOWN = -1  # class index of an unlabelled sample
