"""Export for TF Serving, and ways to call an export."""
