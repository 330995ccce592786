"""The parts of synth_gguf.py."""
