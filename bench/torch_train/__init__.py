"""autoresearch's recipe in PyTorch, which shares no code with Hearth's: its peer, and its check."""
