"""Publishing models and the app to the Hugging Face Hub."""
