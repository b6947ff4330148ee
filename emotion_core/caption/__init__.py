"""Photo captions: a frozen EfficientNet, a transformer trained on Flickr8k, and expressions."""
