"""The identity network's recipe: distillation from MobileFaceNet."""
