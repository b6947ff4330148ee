"""People's labels: the store, the queue, agreement, splits, export, import and retraining."""
