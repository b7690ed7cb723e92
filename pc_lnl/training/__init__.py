"""From records to a run folder. `recipe`, `fitting` and `run_folder` need no TensorFlow."""
